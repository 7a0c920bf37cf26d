"""A search's folder knows all that decides its scores, and only its own files are erased."""

import shutil
import threading
from pathlib import Path

import keras
import numpy as np
import pytest
from keras_tuner.errors import FatalValueError

import keras_numembed as kne
from keras_numembed.tuning import fingerprints, workers
from tests.tuning.searches import FIT, VALIDATION, X, Y, hypermodel, make_tuner


def stopping(patience):
    return [keras.callbacks.EarlyStopping(patience=patience), keras.callbacks.History()]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    directory = tmp_path_factory.mktemp("finished")
    make_tuner("TPETuner", directory, 1).search(X, Y, **FIT, callbacks=stopping(3))
    return directory


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "search")


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"epochs": 40}, "search.epochs was 2, not 40"),
        ({"batch_size": 8}, "search.batch_size was None, not 8"),
        ({"loss": keras.losses.Huber()}, "search.loss was None"),
        ({"callbacks": stopping(4)}, "search.callbacks was.*'patience': 3"),
    ],
)
def test_other_arguments_are_refused(changed, message, folder):
    with pytest.raises(ValueError, match=f"different search.*{message}"):
        make_tuner("TPETuner", folder, 1).search(X, Y, **FIT | {"callbacks": stopping(3)} | changed)


def test_arguments_that_decide_nothing_may_change(folder):
    tuner = make_tuner("TPETuner", folder, 2)
    tuner.search(X, Y, **FIT | {"verbose": 2}, callbacks=stopping(3)[:1], batch_size=None)
    assert list(kne.tuning.results_table(tuner).status) == ["COMPLETED"] * 2


def test_a_stock_tuner_is_stopped_at_its_next_trial(tmp_path):
    make_tuner("stock.RandomSearch", tmp_path, 1).search(X, Y, **FIT)
    with pytest.raises(FatalValueError, match="search.epochs was 2, not 3"):
        make_tuner("stock.RandomSearch", tmp_path, 2).search(X, Y, **FIT | {"epochs": 3})


def test_other_streamed_rows_are_refused_and_another_order_is_not(tmp_path):
    def search(y, order):
        def batches():
            return ((X[rows], y[rows]) for rows in np.split(order, 4))

        make_tuner("TPETuner", tmp_path, 1).search(batches, **FIT)

    search(Y, np.arange(128))
    search(Y, np.random.default_rng(0).permutation(128))
    with pytest.raises(ValueError, match="streams.x differs"):
        search(Y[::-1], np.arange(128))


def test_a_stream_that_is_random_by_nature_has_no_hash():
    rng = np.random.default_rng(0)
    parts = fingerprints.describe_call({"x": lambda: [(rng.random((4, 3)), np.ones(4))]})
    assert parts["streams"] == {"x": "unknown"}


def test_a_changed_build_function_is_refused(tmp_path):
    def search(activation):
        def build(hp):
            hidden = keras.layers.Dense(hp.Int("units", 2, 4), activation)
            model = keras.Sequential([keras.Input((3,)), hidden, keras.layers.Dense(1)])
            model.compile(keras.optimizers.Adam(), keras.losses.Huber())
            return model

        tuner = kne.tuning.RandomSearch(build, "val_loss", 1, directory=tmp_path)
        tuner.search(X, Y, validation_data=VALIDATION, verbose=0)

    search("relu")
    search("relu")
    with pytest.raises(ValueError, match="layer 0.activation was 'relu', not 'tanh'"):
        search("tanh")


def test_overwrite_erases_only_the_searchs_files(folder):
    project = folder / "untitled_project"
    (project / "trial_7").mkdir()
    mine = {project / name for name in ("rows.csv", "notes.json", "trial_0/a.png", "trial_7/b")}
    for path in mine:
        path.write_text("mine")
    tuner = make_tuner("TPETuner", folder, 1, overwrite=True)
    assert {path for path in project.rglob("*") if path.is_file()} == mine
    tuner.search(X, Y + 1, **FIT)
    assert list(kne.tuning.results_table(make_tuner("TPETuner", folder, 1)).trial) == ["0"]


def test_a_url_for_a_folder_is_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match="`directory` must be a path on this machine"):
        make_tuner("TPETuner", "ram://search")
    assert not list(tmp_path.iterdir())


def test_a_chief_ends_after_too_many_failed_trials(tmp_path):
    tuner = make_tuner("TPETuner", tmp_path, 9, hypermodel(), max_consecutive_failed_trials=1)
    oracle, project, errors = tuner.oracle, Path(tuner.project_dir), []
    oracle._begin_search(tuner.clock)

    def work():
        with pytest.raises(RuntimeError) as caught, workers.heartbeat(project, "tuner0", 60):
            trial = oracle.create_trial("tuner0")
            trial.status = "FAILED"
            oracle.end_trial(trial)
        errors.append(caught.value)

    (worker := threading.Thread(target=work)).start()
    worker.join()
    has_ended = threading.Event()
    watching = lambda: workers.watch(has_ended.wait, oracle, project, 60)  # noqa: E731
    (chief := threading.Thread(target=watching, daemon=True)).start()
    chief.join(30)
    has_ended.set()
    assert not chief.is_alive() and errors == [oracle._failure]
    assert "consecutive failures" in str(errors[0])
    assert oracle.create_trial("tuner1").status == "STOPPED"
