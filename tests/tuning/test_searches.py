"""Whole searches, some in processes of their own."""

import json
import shutil
import signal
import socket

import keras
import keras_tuner
import numpy as np
import pytest
from keras_tuner.errors import FatalValueError
from sklearn.metrics import roc_auc_score, root_mean_squared_error

import keras_numembed as kne
from tests.helpers import finish, run_python, start_python, values
from tests.tuning.searches import (
    FIT,
    VALIDATION,
    X,
    Y,
    hypermodel,
    make_pack_tuner,
    make_tuner,
    narrow,
)

SCRIPT = ("-m", "tests.tuning.searches")
TUNERS = [
    "TPETuner",
    *(f"stock.{n}" for n in ("RandomSearch", "BayesianOptimization", "Hyperband")),
]


def rmse(model):
    return root_mean_squared_error(VALIDATION[1], values(model(VALIDATION[0])))


def trials(tuner):
    return {i: (t.hyperparameters.values, t.score) for i, t in tuner.oracle.trials.items()}


def rates(output):
    return [line for line in output.splitlines() if line.startswith("TRIAL")]


@pytest.mark.slow
def test_each_tuners_best_model_scores_what_its_trial_did(tmp_path):
    scores = {}
    for name in TUNERS:
        options = {"num_initial_points": 1} if "Bayesian" in name else {}
        tuner = make_tuner(name, tmp_path / name, **options)
        tuner.search(X, Y, **FIT)
        assert set(kne.tuning.results_table(tuner).status) == {"COMPLETED"}
        scores[name] = tuner.oracle.get_best_trials()[0].score
        tuner.get_best_models()[0].save(tmp_path / "best.keras")
        assert rmse(keras.saving.load_model(tmp_path / "best.keras")) == pytest.approx(scores[name])
    output = run_python(*SCRIPT, "score", tmp_path, *TUNERS)
    assert json.loads(output.split("SCORES")[1].splitlines()[0]) == pytest.approx(scores)


@pytest.mark.slow
def test_a_killed_search_ends_as_an_uninterrupted_one(tmp_path):
    killed = start_python(*SCRIPT, "search", tmp_path / "a", 4, KILL_IN_TRIAL="3")
    whole = make_tuner("TPETuner", tmp_path / "b", 4, seed=0)
    whole.search(X, Y, **FIT)
    assert len(rates(killed.communicate(timeout=600)[0])) == 3
    assert killed.returncode == -signal.SIGKILL
    resumed = make_tuner("TPETuner", tmp_path / "a", 4, seed=0)
    assert list(kne.tuning.results_table(resumed).status) == ["COMPLETED"] * 2 + ["RUNNING"]
    resumed.search(X, Y, **FIT)
    assert trials(resumed) == trials(whole)


def share_a_search(action, folder, trials):
    """Returns the rates that a chief and two workers print. The second dies in its second fit."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = str(probe.getsockname()[1])
    address = {"KERASTUNER_ORACLE_IP": "127.0.0.1", "KERASTUNER_ORACLE_PORT": port}
    processes = [
        start_python(
            *SCRIPT,
            action,
            folder,
            trials,
            **address,
            KERASTUNER_TUNER_ID=name,
            KILL_IN_TRIAL="2" if name == "tuner1" else "0",
            no_proxy="127.0.0.1",
        )
        for name in ("chief", "tuner0", "tuner1")
    ]
    try:
        chief, first = (rates(finish(process)) for process in processes[:2])
        second = rates(processes[2].communicate(timeout=600)[0])
    finally:
        for process in processes:
            process.kill()
    return chief, first, second


@pytest.mark.slow
def test_workers_share_packs_and_take_over_a_dead_ones_pack(tmp_path):
    _, first, second = share_a_search("packs", tmp_path, 8)
    assert first and len(second) == 2
    assert list(kne.tuning.results_table(make_pack_tuner(tmp_path, 8)).status) == ["COMPLETED"] * 8


@pytest.mark.slow
def test_workers_run_each_trial_once_and_take_over_from_a_dead_one(tmp_path):
    chief, first, second = share_a_search("search", tmp_path, 6)
    assert not chief and len(second) == 2 and second[1] in first and second[0] not in first
    assert len(set(first + second)) == len(first + second) - 1 == 6
    tuner = make_tuner("TPETuner", tmp_path, 6, seed=0)
    table = kne.tuning.results_table(tuner)
    assert list(table.status) == ["COMPLETED"] * 6
    assert rmse(tuner.get_best_models()[0]) == pytest.approx(table.val_rmse[0], rel=1e-5)


class Sabotage(keras.callbacks.Callback):
    policies = ()

    def on_epoch_begin(self, epoch, logs=None):
        if epoch == 0:
            Sabotage.policies += (self.model.get_layer("dense_1").dtype_policy.name,)
        trial = len(Sabotage.policies)
        if trial == 1:
            keras.ops.convert_to_numpy(keras.ops.ones((2**23, 2**23)))
        if (trial, epoch) in ((2, 0), (3, 1)):
            self.model.get_layer("head").bias.assign([np.nan])


@pytest.mark.filterwarnings("ignore:Training diverged")
def test_trials_fail_alone_and_mixed_precision_survives(tmp_path, monkeypatch):
    monkeypatch.setattr(Sabotage, "policies", ())
    keras.config.set_dtype_policy("mixed_float16")
    tuner = make_tuner("TPETuner", tmp_path, 4)
    tuner.search(X, Y, **FIT, callbacks=[Sabotage()])
    assert Sabotage.policies == ("mixed_float16",) * 4
    table = kne.tuning.results_table(tuner)
    assert list(table.trial) == ["3", "0", "1", "2"] and table.reason[0] == ""
    assert table.reason[1].startswith("The trial ran out of memory")
    assert all(reason.startswith("Training diverged") for reason in table.reason[2:])
    (model,) = tuner.get_best_models(3)
    assert rmse(model) == pytest.approx(table.val_rmse[0], rel=1e-2)


def test_another_metric_with_categories_and_then_retraining(tmp_path):
    def split(x, y):
        return {"numerical": x, "categorical": (x[:, :1] > 0).astype(int)}, y > 0.5

    model = hypermodel(task="binary", cardinalities=[2], backbone="resnet", metric="auc")
    tuner, test = make_tuner("Hyperband", tmp_path, model=model), split(X[:50], Y[:50])
    tuner.oracle.max_trials = 1
    fit = {**FIT, "validation_data": split(*VALIDATION)}
    tuner.search(*split(X, Y), **fit)
    assert (model.objective.name, model.objective.direction) == ("val_auc", "max")
    result = kne.tuning.retrain(tuner, *split(X, Y), **fit, test_data=test, num_seeds=2)
    predictions = [values(member(test[0])) for member in result.models]
    assert not np.allclose(*predictions)
    expected = [roc_auc_score(test[1], p) for p in (*predictions, np.mean(predictions, axis=0))]
    assert [*result.scores, result.ensemble_score] == pytest.approx(expected, abs=0.005)
    np.testing.assert_allclose(values(result.ensemble(test[0])), np.mean(predictions, 0), atol=1e-6)


def test_bad_input_ends_the_search_at_once_and_can_be_corrected(tmp_path):
    tuner = make_tuner("TPETuner", tmp_path, 1)
    with pytest.raises(ValueError, match="no finished trial"):
        tuner.get_best_models()
    for arguments, message in (
        ({"y": Y[:5]}, "each of the 128 rows"),
        ({"validation_data": None}, "needs `validation_data`"),
        ({"learning_rate": 0.1}, "hp.Fixed"),
    ):
        with pytest.raises(FatalValueError, match=message):
            tuner.search(**{"x": X, "y": Y, **FIT, **arguments})
    tuner.search(X, Y, **FIT)
    assert list(kne.tuning.results_table(tuner).status) == ["COMPLETED"]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    directory = tmp_path_factory.mktemp("finished")
    make_tuner("TPETuner", directory, 1).search(X, Y, **FIT)
    return directory


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "search")


def content(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def wider():
    hp = narrow()
    hp.Float("dropout", 0.0, 0.9)
    return hp


@pytest.mark.parametrize(
    ("options", "y", "message"),
    [
        (lambda: {"model": hypermodel(embedding="PLR")}, Y, "hypermodel.embedding was"),
        (lambda: {"model": hypermodel(metric="mae")}, Y, "metric was 'rmse', not .*'mae'"),
        (lambda: {"hyperparameters": wider()}, Y, "dropout.max_value was 0.5, not 0.9"),
        (lambda: {"seed": 0}, Y, "seed was 1, not 0"),
        (lambda: {"name": "RandomSearch"}, Y, "was 'TPEOracle'"),
        (dict, Y + 1, "data.y differs"),
    ],
)
def test_a_different_search_is_refused(options, y, message, folder):
    before = content(folder)
    with pytest.raises(ValueError, match=f"different search.*{message}"):
        make_tuner(**{"name": "TPETuner", "directory": folder, **options()}).search(X, y, **FIT)
    assert content(folder) == before


def test_keras_tuners_own_tuner_is_stopped_at_its_next_trial(folder):
    tuner = make_tuner("stock.RandomSearch", folder, model=hypermodel(normalization=None))
    with pytest.raises(FatalValueError, match="different search.*normalization"):
        tuner.search(X, Y, **FIT)


@pytest.mark.parametrize("damage", [None, b"", b'{"start', b"{}"])
@pytest.mark.parametrize(
    "name", ["oracle.json", "manifest.json", "trial_0/trial.json", "trial_0/checkpoint.weights.h5"]
)
def test_a_damaged_file_is_named_and_only_what_it_held_is_repeated(name, damage, folder, recwarn):
    expected, project = trials(make_tuner("TPETuner", folder, 1)), folder / "untitled_project"
    (project / name).unlink() if damage is None else (project / name).write_bytes(damage)
    before, is_trials = content(folder), name.startswith("trial")
    tuner = make_tuner("TPETuner", folder, 1)
    assert content(folder) == before
    assert name == "manifest.json" or any(name in str(one.message) for one in recwarn)
    tuner.search(X, Y, **FIT)
    assert trials(tuner) == expected and rmse(tuner.get_best_models()[0]) == pytest.approx(
        expected["0"][1]
    )
    kept = {path: old for path, old in before.items() if path.parent.name == "trial_0"}
    assert (content(project / "trial_0") == kept) != is_trials


def test_without_a_whole_manifest_the_folder_is_refused_and_nothing_is_erased(folder):
    for path in folder.rglob("manifest*"):
        path.write_bytes(b"")
    before = content(folder)
    with pytest.raises(ValueError, match="manifest.json.*Nothing in the folder was erased"):
        make_tuner("TPETuner", folder, 1)
    assert content(folder) == before


def test_a_kill_between_two_writes_repeats_no_finished_trial(folder):
    project = folder / "untitled_project"
    state = json.loads((project / "oracle.json").read_text())
    state |= {"ongoing_trials": {"tuner0": "0"}, "end_order": []}
    (project / "oracle.json").write_text(json.dumps(state))
    (project / "tuner0.json").unlink()
    before = content(project / "trial_0")
    tuner = make_tuner("TPETuner", folder, 2)
    tuner.search(X, Y, **FIT)
    assert tuner.oracle.end_order == ["0", "1"] and content(project / "trial_0") == before


@pytest.mark.filterwarnings("error:Skipping variable loading")
def test_tabm_on_a_dataset_with_averaged_weights(tmp_path):
    hp = keras_tuner.HyperParameters()
    for name, value in {"num_members": 2, "num_blocks": 1, "block_dim": 8}.items():
        hp.Fixed(name, value)
    hp.Fixed("ema_momentum", 0.9)
    hypermodel = kne.tuning.NumEmbedHyperModel(3, backbone="tabm", embedding="T-L")
    tuner = kne.tuning.TPETuner(hypermodel, max_trials=1, hyperparameters=hp, directory=tmp_path)
    batches = [(X[row : row + 1], Y[row : row + 1]) for row in range(len(Y))]
    tuner.search(batches, validation_data=[(X[:50], Y[:50]), (X[50:], Y[50:])], epochs=1, verbose=0)
    (model,), (trial,) = tuner.get_best_models(), tuner.oracle.get_best_trials()
    assert model.get_layer("members").num_members == 2 and model.optimizer.use_ema
    assert np.sqrt(np.mean((model.predict_on_batch(X)[:, 0] - Y) ** 2)) == pytest.approx(
        trial.score, rel=1e-4
    )
