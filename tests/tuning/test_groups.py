"""A kind of embedding for each group of columns, and what trials share."""

import keras
import keras_tuner
import numpy as np
import pytest
from keras_tuner.src.engine.tuner_utils import TunerCallback

import keras_numembed as kne
from keras_numembed.layers.base import binned
from keras_numembed.tuning.trials import Trial
from tests.shop import FRAME, NEW, PRICE
from tests.tuning.searches import FIT, X, Y, hypermodel, make_tuner, narrow

SCHEMA = kne.Schema.infer(FRAME, PRICE)
KINDS = ["PLR", "T-L", "LR"]


def grouped(groups, **options):
    options = {"embedding": KINDS, **options}
    return kne.tuning.NumEmbedHyperModel(SCHEMA, feature_groups=groups, **options)


def test_each_group_gets_its_own_kind_and_the_model_plots_fuses_and_saves(tmp_path):
    groups = kne.tuning.group_features(SCHEMA, FRAME)
    assert groups == {"dates": ["listed on"]}
    searched, hp = grouped({**groups, "size": ["área m2"]}), narrow()
    for name, kind in {"": "LR", "_of_dates": "PLR", "_of_size": "T-L"}.items():
        hp.Fixed(f"embedding{name}", kind)
    hp.Fixed("num_bins", 5)
    model = searched.build(hp)
    searched.fit(hp, model, FRAME, PRICE, validation_split=0.2, epochs=1, verbose=0)

    layer, names = model.get_layer("embedding"), [one.name for one in SCHEMA.numerical]
    pairs = zip(layer.parts, layer.groups, strict=True)
    kinds = {names[index]: part.kind for part, group in pairs for index in group}
    expected = {name: "PLR" if "listed" in name else "LR" for name in names} | {"área m2": "T-L"}
    assert kinds == expected and len(layer.parts) == 3
    assert len(layer.parts[0].get_bin_edges()[0]) == 6
    assert all(axes.lines for axes in kne.plots.plot_embedding(model, FRAME).flat)
    kne.fuse(model).save(tmp_path / "model.keras")
    found = keras.saving.load_model(tmp_path / "model.keras").predict_on_batch(NEW)
    np.testing.assert_allclose(found, model.predict_on_batch(NEW), atol=1e-4 * PRICE.std())


def test_a_constrained_column_leaves_its_group():
    searched, hp = (
        grouped({"a": [0], "b": [4]}, monotonic_cst={0: 1}),
        keras_tuner.HyperParameters(),
    )
    searched.build(hp)
    assert "embedding_of_b" in hp.values and "embedding_of_a" not in hp.values
    assert searched._describe()["feature_groups"] == {"b": ["stamp"]}


@pytest.mark.parametrize(
    ("groups", "options", "message"),
    [
        (["stamp"], {}, "dict from names to lists"),
        ({"a": "stamp"}, {}, "dict from names to lists"),
        ({"a": ["town"]}, {}, "numerical columns.*'town'"),
        ({"a": ["stamps"]}, {}, "must be among"),
        ({"a": [4], "b": ["stamp"]}, {}, r"\['stamp'\] twice"),
        ({"a": [4]}, {"embedding": "PLR"}, "several kinds"),
    ],
)
def test_groups_that_cannot_be_meant_are_refused(groups, options, message):
    with pytest.raises(ValueError, match=message):
        grouped(groups, **options)


def test_each_set_of_bins_is_found_once(monkeypatch):
    calls, find_edges = [], binned.find_edges
    monkeypatch.setattr(binned, "find_edges", lambda *given: calls.append(1) or find_edges(*given))
    searched, edges = hypermodel(embedding="T-LR"), []
    for bins, y in ((4, Y), (4, Y), (5, Y), (4, Y[::-1])):
        hp = narrow()
        hp.Fixed("num_bins", bins)
        model = searched.build(hp)
        searched.fit(hp, model, X, y, **FIT)
        edges.append(np.concatenate(model.get_layer("embedding").get_bin_edges()).tolist())
    assert len(calls) == 3 and edges[0] == edges[1] != edges[3]


def test_no_batch_hook_makes_a_step_wait(tmp_path):
    tuner = make_tuner("TPETuner", tmp_path, time_limit=60)
    relay = TunerCallback(tuner, tuner.oracle.create_trial("tuner0"))
    base = keras.callbacks.Callback
    for callback in Trial([relay]).callbacks:
        for hook in ("on_batch_begin", "on_batch_end", "on_train_batch_end"):
            assert getattr(callback, hook).__func__ is getattr(base, hook)
