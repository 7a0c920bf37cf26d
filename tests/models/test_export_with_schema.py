"""Raw columns into an exported file, which a process without this package then runs."""

import keras
import numpy as np
import pytest

import keras_numembed as kne
from benchmarks.runtimes import FILES
from benchmarks.serving import export_table, run_files
from tests.shop import FRAME, NEW, PRICE, SOLD, small

pytestmark = pytest.mark.tensorflow

BACKEND = keras.backend.backend()
FORMATS = {"jax": ["tf_saved_model"], "torch": ["onnx"]}.get(BACKEND, ["tf_saved_model", "onnx"])


@pytest.mark.filterwarnings("ignore:Columns")
def test_unseen_levels_gaps_quantiles_and_several_outputs(tmp_path):
    for runtime in ("tensorflow", "onnxruntime", "tf2onnx"):
        pytest.importorskip(runtime)
    rows = NEW.copy()
    rows.loc[:4, "town"], rows.loc[5:9, "listed on"], rows.loc[9:12, "stamp"] = "new", None, np.nan
    frame, y = (
        FRAME.assign(street=np.arange(512) % 17 * 1.0),
        {"price": PRICE + 1e9, "is sold": SOLD},
    )
    rows["street"] = np.arange(200) % 19
    schema = kne.Schema.infer(frame, y, categorical_features=["street"])
    sizes = {"num_members": 2, "num_blocks": 1, "block_dim": 8}
    recipe = kne.Recipe(backbone_options=sizes, embedding={"stamp": "T-LR"}, num_bins=4)
    both = recipe.build(schema, loss={"price": "quantile"}, monotonic_cst={"área m2": 1})
    kne.adapt(both, frame, y)
    rng = np.random.default_rng(0)
    for weight in both.trainable_weights:
        weight.assign(rng.normal(0, 0.2, weight.shape))
    options = {"backbone": "mlp", "embedding": "L", "max_steps": 1, "verbose": 0}
    classifier = kne.NumEmbedClassifier(**options).fit(FRAME, SOLD)

    export_table(both, rows, tmp_path / "both", FORMATS, levels=[0.1, 0.9])
    export_table(classifier, rows, tmp_path / "classifier", FORMATS)
    run_files(tmp_path)
    expected = both.predict_quantiles(rows, [0.1, 0.9])
    expected = {"both": np.hstack([expected[name] for name in sorted(expected)])}
    for name, outputs in {**expected, "classifier": classifier.predict_proba(rows)}.items():
        for kind in FORMATS:
            error = abs(np.load(tmp_path / f"{name}{FILES[kind]}.npy") - outputs).max(axis=0)
            assert (error < 1e-4 * outputs.std(axis=0)).all(), (name, kind)


def test_a_closed_route_and_a_collision_of_names_are_refused(tmp_path):
    model = small()
    kne.adapt(model, FRAME, PRICE)
    for kind in {"tf_saved_model", "onnx", "litert"} - set(FORMATS):
        with pytest.raises(ValueError, match="KERAS_BACKEND=tensorflow|must be one of"):
            model.export(tmp_path / "file", kind)
    if "tf_saved_model" in FORMATS:
        model = kne.build_mlp(kne.Schema.infer({"a b": [1, 2], "a_b": [3, 4]}), embedding=None)
        kne.adapt(model, {"a b": [1, 2], "a_b": [3, 4]}, [0.5, 1])
        with pytest.raises(ValueError, match="'a b' and 'a_b' would both be named"):
            model.export(tmp_path / "file")
    assert not list(tmp_path.iterdir())
