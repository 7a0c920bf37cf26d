"""Free text goes wherever a schema does."""

import itertools
import runpy

import keras
import numpy as np
import pandas as pd
import pytest

import keras_numembed as kne
from tests.data.reviews import reviews
from tests.estimators.tables import SMALL
from tests.models.test_export_with_schema import FORMATS
from tests.models.test_serving import open_file

FRAME, Y = (
    pd.concat(map(pd.DataFrame, parts), ignore_index=True)
    for parts in zip(reviews(300, 0), reviews(300, 0, "Chinese"), strict=True)
)
Y = Y[0].to_numpy()
NEW, NEW_Y = reviews(200, 1)


@pytest.mark.every_backend
def test_a_wrapped_model_learns_saves_and_exports(tmp_path):
    layers = [kne.TableFeatures(kne.Schema.infer(FRAME, Y), embedding="L")]
    model = kne.TableModel.wrap(keras.Sequential([*layers, keras.layers.Dense(1, "sigmoid")]))
    model.compile(keras.optimizers.Adam(0.02), "binary_crossentropy", metrics=["accuracy"])
    model.fit(FRAME, Y, epochs=3, batch_size=60, verbose=0)
    assert model.evaluate(NEW, NEW_Y, batch_size=200, verbose=0)[1] > 0.8

    odd = [{"review": cell, "price": 3} for cell in ("never seen", "Совсем новый", "🙂", "", None)]
    records = [*odd, *reviews(20, 1, "Chinese")[0].to_dict("records"), *NEW[:20].to_dict("records")]
    expected = model.predict_on_batch(records)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras", compile=False)
    np.testing.assert_allclose(loaded.predict_on_batch(records), expected, atol=1e-6)
    for format in FORMATS:
        model.export(tmp_path / format, format, reader=tmp_path / "serve.py")
        description, run = open_file(tmp_path / format, format)
        inputs = runpy.run_path(tmp_path / "serve.py")["to_inputs"](records, description)
        np.testing.assert_allclose(run(inputs), expected, atol=1e-4)


def test_an_estimator_explains_the_column_as_one():
    classifier = kne.NumEmbedClassifier(**SMALL).fit(FRAME, Y)
    assert classifier.score(NEW, NEW_Y) > 0.8 and classifier.feature_importances_[0] > 0.7
    found = kne.explain(classifier, NEW[1:4])
    assert found.feature_names == ["review", "price"] and found.data[0, 0] == NEW.review[1]
    panel = kne.plots.plot_effect(classifier, NEW, "review")
    assert panel.get_ylabel() == "review"
    panel.figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in panel.get_yticklabels()]
    assert not any(low.overlaps(high) for low, high in itertools.pairwise(boxes))


def test_a_search_on_text_resumes(tmp_path):
    def search(trials):
        schema = kne.Schema.infer(FRAME, Y)
        hypermodel = kne.tuning.NumEmbedHyperModel(schema, embedding=["L"])
        tuner = kne.tuning.TPETuner(hypermodel, max_trials=trials, seed=0, directory=tmp_path)
        tuner.search(FRAME, Y, validation_split=0.2, epochs=1, verbose=0)
        return tuner

    first = search(1).oracle.trials["0"].score
    assert [one.score == first for one in search(2).oracle.trials.values()] == [True, False]
