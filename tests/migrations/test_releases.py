"""What each release stored still opens and predicts the same."""

import json
import pickle
import shutil

import keras
import numpy as np
import pytest
from packaging.version import Version

import keras_numembed as kne
from keras_numembed.data import reader
from keras_numembed.data.schema import typical_rows
from keras_numembed.internals import sublayers
from tests.helpers import values
from tests.saved import make

RELEASES = sorted(
    (path.parent for path in make.HERE.glob("*/predictions.npz")), key=lambda one: Version(one.name)
)


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def folder(request):
    return request.param


@pytest.fixture(autouse=True)
def _one_release_where_models_compile(request):
    """Every release is opened on PyTorch, which is ten times as quick at it."""
    folder = getattr(request.node, "callspec", None) and request.node.callspec.params["folder"]
    if folder and keras.backend.backend() != "torch" and folder.name != "0.2.0":
        pytest.skip("opened on PyTorch")


def assert_same(folder, name, found):
    """Processors round float32 sums differently, by a share of the value."""
    stored = {
        key: one for path in folder.glob("*predictions.npz") for key, one in np.load(path).items()
    }
    np.testing.assert_allclose(found[:4], stored[name], rtol=1e-5, atol=1e-5)


@pytest.mark.every_backend
def test_every_layer(folder):
    model = keras.saving.load_model(folder / "layers.keras")
    assert_same(folder, "layers", model.predict_on_batch(make.INPUTS))
    if folder == RELEASES[-1]:
        registered = {
            kind
            for name, kind in keras.saving.get_custom_objects().items()
            if name.startswith("keras_numembed>") and issubclass(kind, keras.layers.Layer)
        }
        models = [keras.saving.load_model(path, compile=False) for path in folder.glob("*.keras")]
        models.append(kne.NumEmbedRegressor.load(folder / "pack.kne").table_model_)
        assert registered <= {type(layer) for one in models for layer in sublayers(one)}


@pytest.mark.parametrize("folder", RELEASES[1:], ids=lambda folder: folder.name)
def test_models_with_a_schema(folder):
    assert_same(
        folder, "table", make.predict_table(keras.saving.load_model(folder / "table.keras"))
    )
    (layer,) = keras.saving.load_model(folder / "table_embedding.keras").layers
    assert_same(folder, "table_embedding", values(layer(make.WIDE_FRAME)))


@pytest.mark.every_backend
@pytest.mark.parametrize("folder", RELEASES[1:], ids=lambda folder: folder.name)
def test_a_recipe_opens_in_every_form_and_trains_on(folder, tmp_path):
    rows = make.CROSSED_FRAME, make.CROSSED_Y
    whole = keras.saving.load_model(folder / "recipe.keras")
    (recipe, from_file), (_, from_list) = make.build_recipe(), make.build_recipe()
    from_file.load_weights(folder / "recipe.weights.h5")
    from_list.set_weights(list(np.load(folder / "recipe_weights.npz").values()))
    for model in (whole, from_file, from_list):
        assert_same(folder, "recipe", model.predict_on_batch(rows[0]))
    assert isinstance(whole.optimizer, kne.Muon) and values(whole.optimizer.iterations) == 2

    encoding = from_file.get_layer("target_encoding")
    before = values(encoding.pairs)
    recipe.train(from_file, *rows, verbose=0)
    assert values(encoding.by_fold).any()
    np.testing.assert_array_equal(values(encoding.pairs), before)


@pytest.mark.filterwarnings("error:Skipping variable loading")
@pytest.mark.parametrize("folder", RELEASES[1:], ids=lambda folder: folder.name)
def test_a_half_done_search_of_the_recipe_resumes(folder, tmp_path):
    shutil.copytree(folder / "half_recipe", tmp_path / "half_recipe")
    tuner = make.make_recipe_tuner(tmp_path, 2)
    found = tuner.get_best_models()[0].predict_on_batch(make.CROSSED_FRAME)
    assert_same(folder, "half_recipe", found)
    make.search_recipe(tuner)
    assert [trial.status for trial in tuner.oracle.trials.values()] == ["COMPLETED"] * 2
    with pytest.raises(ValueError, match="different search.*dropout_blocks"):
        make.make_recipe_tuner(tmp_path, 2, dropout_blocks=2)


@pytest.mark.parametrize("folder", RELEASES[2:], ids=lambda folder: folder.name)
def test_a_wrapped_model_and_its_optimizer(folder):
    model = keras.saving.load_model(folder / "wrapped.keras")
    assert_same(folder, "wrapped", model.predict_on_batch(make.WIDE_FRAME))
    assert (model.optimizer.total_steps, values(model.optimizer.iterations)) == (8, 4)
    assert typical_rows(model.schema, 3).shape == (3, model.schema.num_features)


@pytest.mark.parametrize("folder", RELEASES[2:], ids=lambda folder: folder.name)
def test_a_wide_table_with_a_long_tailed_target(folder):
    model = keras.saving.load_model(folder / "wide.keras")
    assert_same(folder, "wide", model.predict_on_batch(make.MANY_NUMBERS))
    assert values(model.get_layer("target_scaling").max_exponent) > 0


@pytest.mark.filterwarnings("error:Skipping variable loading")
@pytest.mark.parametrize("folder", RELEASES[2:], ids=lambda folder: folder.name)
def test_a_stock_model_opens_in_every_form_and_trains_on(folder):
    whole = keras.saving.load_model(folder / "stack.keras")
    (from_file, x), (from_list, _) = make.build_stack(), make.build_stack()
    kne.adapt(from_file, x, make.CROSSED_Y)
    from_file.load_weights(folder / "stack.weights.h5")
    weights = list(np.load(folder / "stack_weights.npz").values())
    kne.TableModel.wrap(from_list).set_weights(weights)
    for model in (whole, from_file, from_list):
        assert_same(folder, "stack", model.predict_on_batch(x))

    assert values(whole.optimizer.iterations) == 19
    before = whole.evaluate(x, make.CROSSED_Y, verbose=0)
    swap = keras.callbacks.SwapEMAWeights(swap_on_epoch=True)
    whole.fit(x, make.CROSSED_Y, epochs=4, callbacks=[swap], verbose=0)
    assert whole.evaluate(x, make.CROSSED_Y, verbose=0) < 0.8 * before


@pytest.mark.parametrize("folder", RELEASES[1:], ids=lambda folder: folder.name)
def test_a_builders_model_takes_one_array_and_keeps_its_optimizers_state(folder):
    model = keras.saving.load_model(folder / "recipe.keras")
    x = model.schema.transform(make.CROSSED_FRAME)
    assert_same(folder, "recipe", model.decode(values(model(x))))
    again = kne.TableModel.from_config(model.get_config())
    assert again.input_shape == (None, 3) and values(model.optimizer.iterations) == 2
    with pytest.raises(ValueError, match="a later release.*Received: 3"):
        kne.TableModel.from_config(model.get_config() | {"format_version": 3})


@pytest.mark.parametrize("folder", RELEASES[2:], ids=lambda folder: folder.name)
def test_pickles_of_classes_that_have_moved(folder, tmp_path):
    stored = pickle.loads((folder / "objects.pickle").read_bytes())
    assert stored["schema"] == kne.Schema.infer(make.FRAME, make.Y)
    assert stored["recipe"] == kne.Recipe(max_steps=3)
    assert_same(folder, "objects", values(stored["head"](stored["features"](make.FRAME))))
    tuner = kne.tuning.TPETuner(stored["hypermodel"], max_trials=1, directory=tmp_path)
    tuner.search(make.FRAME, make.Y, validation_split=0.25, epochs=1, verbose=0)
    assert tuner.get_best_models()[0].predict_on_batch(make.FRAME).shape == (64, 1)


def test_weights_and_a_trained_model(folder):
    model = make.build_for_weights()
    model.load_weights(folder / "model.weights.h5")
    assert_same(folder, "weights", model.predict_on_batch(make.X))
    trained = keras.saving.load_model(folder / "trained.keras")
    assert_same(folder, "trained", trained.predict_on_batch(make.X))
    assert values(trained.optimizer.iterations) == 1 and trained.loss.units != [1]


def test_estimators(folder):
    classifier = kne.NumEmbedClassifier.load(folder / "classifier.kne")
    assert_same(folder, "classifier", classifier.predict_proba(make.FRAME))
    assert classifier.classes_.tolist() == ["no", "yes"]
    for regressor in (
        kne.NumEmbedRegressor.load(folder / "regressor.kne"),
        pickle.loads((folder / "regressor.pickle").read_bytes()),
    ):
        assert_same(folder, "regressor", regressor.predict(make.FRAME))


def test_a_search_folder_gives_its_model_and_resumes(folder, tmp_path):
    shutil.copytree(folder / "search", tmp_path / "search")
    tuner = make.make_tuner(tmp_path, max_trials=2)
    assert_same(folder, "search", tuner.get_best_models()[0].predict_on_batch(make.X))
    tuner.search(make.X, make.Y, **make.SEARCH)
    assert [trial.status for trial in tuner.oracle.trials.values()] == ["COMPLETED"] * 2


def test_a_search_with_a_manifest_of_format_2_resumes_only_with_its_own_arguments(tmp_path):
    shutil.copytree(make.HERE / "0.4.0/search", tmp_path / "search")
    tuner = make.make_tuner(tmp_path, max_trials=2)
    with pytest.raises(ValueError, match="different search.*epochs"):
        tuner.search(make.X, make.Y, **make.SEARCH | {"epochs": 2})
    tuner.search(make.X, make.Y, **make.SEARCH)
    assert [trial.status for trial in tuner.oracle.trials.values()] == ["COMPLETED"] * 2


def test_notations_text_and_a_threshold_in_each_form():
    folder, frame = make.HERE / "0.4.0", make.WRITTEN_FRAME
    classifier = kne.NumEmbedClassifier.load(folder / "written.kne")
    assert_same(folder, "written", classifier.predict_proba(frame))
    assert (classifier.threshold, classifier.schema_.classes) == (0.3, ("yes", "no"))
    schema = pickle.loads((folder / "written_schema.pickle").read_bytes())
    assert schema == classifier.schema_
    assert [one.kind for one in schema.columns] == ["left out", "number", "date", "text"]
    session = pytest.importorskip("onnxruntime").InferenceSession(folder / "written.onnx")
    description = json.loads(session.get_modelmeta().custom_metadata_map["keras_numembed"])
    inputs = reader.to_inputs(frame.to_dict("records"), description)
    assert_same(folder, "written", session.run(None, inputs)[0])


def test_a_schema_of_format_2_reads_as_it_did():
    def column(name, kind, **notation):
        plain = {"unit": "", "day_first": None, "has_thousands": False} | notation
        shift = {"offset": 0.0, "scale": 1.0}
        return {"name": name, "kind": kind, "shift": shift, "fill": None, "cycles": [], **plain}

    columns = [column(unit, "number", unit=unit) for unit in ("€", "k", "%")]
    columns += [
        column("day", "date", day_first=True),
        {"name": "word", "levels": ["Yes", "yes"], "unknown_share": 0.0},
    ]
    config = {"format_version": 2, "columns": columns, "outputs": [], "num_rows": 9}
    schema = kne.Schema.from_config(config | {"summaries": [], "has_text_names": True})
    found = schema.transform(
        [{"€": "1.250 €", "k": "56k", "%": "0.5", "day": "02/01/70", "word": "yes"}]
    )
    assert found.tolist() == [[1.25, 56, 0.5, 86_400, 1]]


def test_a_pickled_layer_and_an_estimator_that_was_given_one(folder):
    layer = pickle.loads((folder / "layer.pickle").read_bytes())
    assert_same(folder, "layer", values(layer(make.X)))
    for classifier in (
        kne.NumEmbedClassifier.load(folder / "given_layer.kne"),
        pickle.loads((folder / "given_layer.pickle").read_bytes()),
    ):
        assert_same(folder, "given_layer", classifier.predict_proba(make.FRAME))
        assert classifier.embed(make.FRAME).shape == (64, 4)
        assert classifier.embedding.kind == "Q-L" and classifier.classes_.tolist() == [0, 10, 20]


@pytest.mark.parametrize("task", make.TARGETS)
def test_a_half_done_search_resumes(folder, task, tmp_path):
    name, y = f"half_{task}", make.TARGETS[task]
    shutil.copytree(folder / name, tmp_path / name)
    tuner = make.make_tuner(tmp_path, 2, task, name)
    assert_same(folder, name, tuner.get_best_models()[0].predict_on_batch(make.X))
    first = tuner.oracle.trials["0"].score
    tuner.search(make.X, y, **make.SEARCH | {"validation_data": (make.X, y)})
    assert [trial.status for trial in tuner.oracle.trials.values()] == ["COMPLETED"] * 2
    assert tuner.oracle.trials["0"].score == first


def test_the_defaults_that_became_none_mean_what_they_did(tmp_path):
    def trained(build, fit):
        keras.utils.set_random_seed(0)
        model = kne.build_mlp(3, embedding="L", hidden_dims=[4], **build)
        kne.train(model, make.X, make.Y, epochs=1, verbose=0, **fit)
        return values(model(make.X))

    assert (
        kne.tuning.TPETuner(kne.tuning.NumEmbedHyperModel(3), directory=tmp_path).oracle.max_trials
        == 50
    )
    old = trained({"task": "regression", "output_dim": 1}, {"learning_rate": 1e-3})
    np.testing.assert_array_equal(trained({}, {}), old)
