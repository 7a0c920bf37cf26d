import keras
import numpy as np
import pytest

import keras_numembed as kne
from keras_numembed.layers.kinds import KINDS
from tests.helpers import run_python, table, values

X, Y = table()
CODES = np.random.default_rng(0).integers(3, size=(200, 2)).astype("int32")
BOTH = {"numerical": X, "categorical": CODES}
SMALL = {
    kne.build_mlp: {"hidden_dims": [8]},
    kne.build_resnet: {"num_blocks": 1, "block_dim": 8, "hidden_dim": 8},
    kne.build_transformer: {"num_blocks": 2, "embedding_dim": 8, "num_heads": 2, "ffn_dim": 8},
}
every_builder = pytest.mark.parametrize("build", SMALL)


@every_builder
@pytest.mark.parametrize("kind", [None, *KINDS])
def test_every_embedding_works_or_is_refused_with_the_reason(build, kind):
    if build is kne.build_transformer and kind in (None, "Q", "T", "P", "Fourier"):
        for embedding in (kind, kind and kne.NumericalEmbedding(kind)):
            with pytest.raises(ValueError, match="says which feature it is"):
                build(3, embedding=embedding)
        return
    model = build(3, embedding=kind, cardinalities=[3, 3], normalization=None, **SMALL[build])
    kne.adapt(model, BOTH, Y)
    predictions = values(model(BOTH))
    assert predictions.shape == (200, 1) and np.isfinite(predictions).all() and predictions.std()


@every_builder
def test_either_input_may_be_absent(build):
    for count, cardinalities, name in ((0, [3, 3], "categorical"), (3, [], "numerical")):
        model = build(count, task="binary", cardinalities=cardinalities, **SMALL[build])
        kne.adapt(model, {name: BOTH[name]})
        predictions = values(model(BOTH[name]))
        assert predictions.shape == (200, 1) and ((predictions > 0) & (predictions < 1)).all()
        np.testing.assert_array_equal(values(model({name: BOTH[name]})), predictions)


@pytest.mark.slow
def test_trained_models_open_on_the_other_backends(tmp_path):
    pytest.importorskip("torch")
    x = {"numerical": np.where(X > 2, np.nan, X), "categorical": CODES}
    np.savez(tmp_path / "x.npz", **x)
    for build, options in SMALL.items():
        model = build(
            3, task="multiclass", output_dim=3, cardinalities=[3, 2], embedding="T-LR", **options
        )
        kne.train(model, x, CODES[:, 0], epochs=1, weight_decay=0.1, batch_size=200, verbose=0)
        model.save(tmp_path / f"{model.name}.keras")
        predictions = values(model(x))
        np.testing.assert_allclose(predictions.sum(axis=1), 1, atol=1e-5)
        np.save(tmp_path / f"{model.name}.npy", predictions)
    script = """
import pathlib, sys, keras, keras_numembed, numpy as np
folder = pathlib.Path(sys.argv[1])
for name in ("mlp", "resnet", "transformer"):
    model = keras.saving.load_model(folder / f"{name}.keras")
    found = model.predict_on_batch(dict(np.load(folder / "x.npz")))
    np.testing.assert_allclose(found, np.load(folder / f"{name}.npy"), atol=1e-5)
"""
    for backend in {"tensorflow", "jax", "torch"} - {keras.backend.backend()}:
        run_python("-c", script, tmp_path, KERAS_BACKEND=backend)


@every_builder
def test_the_output_stays_float32_under_mixed_precision(build):
    keras.config.set_dtype_policy("mixed_float16")
    model = build(3, cardinalities=[3, 3], **SMALL[build])
    kne.adapt(model, BOTH, 1e6 + Y * 1e5)
    assert model.output.dtype == "float32" and np.isfinite(values(model(BOTH))).all()


@every_builder
def test_the_summary_names_every_layer(build):
    model, lines = build(3, cardinalities=[2], embedding="Q-L"), []
    model.summary(print_fn=lambda text, **_: lines.append(text))
    assert "unbuilt" not in "".join(lines)
    again = build(3, cardinalities=[2], embedding="Q-L")
    assert [layer.name for layer in model.layers] == [layer.name for layer in again.layers]


def test_attention_starts_as_the_papers_does():
    attention = kne.build_transformer(3).get_layer("block_1_attention").get_weights()
    for kernel, bias in zip(attention[::2], attention[1::2], strict=True):
        assert kernel.std() == pytest.approx((3 * 192) ** -0.5, rel=0.05) and not bias.any()
    assert not np.allclose(attention[0], attention[2])


@pytest.mark.parametrize(
    ("build", "options", "message"),
    [
        (kne.build_mlp, {"task": "classification"}, "`task` must be one of"),
        (kne.build_mlp, {"task": "multiclass"}, "the number of classes"),
        (kne.build_mlp, {"task": "binary", "output_dim": 2}, "`output_dim` must be 1"),
        (kne.build_mlp, {"num_numerical": 0}, "needs a feature"),
        (kne.build_mlp, {"cardinalities": [3, 0]}, r"cardinalities\[1\]"),
        (kne.build_mlp, {"cardinalities": 3}, "must list"),
        (kne.build_mlp, {"hidden_dims": 64}, "must list"),
        (kne.build_mlp, {"dropout": 1}, "`dropout` must be below 1"),
        (kne.build_mlp, {"embedding": "XYZ"}, "`embedding` must be one of"),
        (kne.build_mlp, {"normalization": "minmax"}, "`normalization` must be one of"),
        (kne.build_resnet, {"num_blocks": 10**6}, "`num_blocks`"),
        (kne.build_transformer, {"embedding_dim": 20}, "num_heads=8, embedding_dim=20"),
        (kne.build_transformer, {"embedding": kne.FourierFeatures()}, "one token a feature"),
        (kne.build_transformer, {"embedding": kne.LinearEmbedding(8), "embedding_dim": 16}, "16"),
    ],
)
def test_bad_arguments(build, options, message):
    with pytest.raises(ValueError, match=message):
        build(**{"num_numerical": 3, **options})
