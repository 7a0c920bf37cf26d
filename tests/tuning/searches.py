"""A tiny search. Run as a script, it is the process that tests kill, resume or share out."""

import json
import os
import signal
import sys
import time
from pathlib import Path

import keras
import keras_tuner

import keras_numembed as kne
from keras_numembed.training.pack import limits
from tests.helpers import table

X, Y = table(128)
VALIDATION = table(64, seed=1)
FIT = {"validation_data": VALIDATION, "epochs": 2, "verbose": 0}


def narrow():
    hp = keras_tuner.HyperParameters()
    hp.Fixed("num_layers", 1)
    hp.Int("hidden_dim", 4, 8)
    hp.Fixed("embedding_dim", 4)
    return hp


def hypermodel(**options):
    options = {"embedding": ["PLR", "T-LR"], "normalization": "standard", **options}
    return kne.tuning.NumEmbedHyperModel(3, **options)


def make_tuner(name, directory, max_trials=2, model=None, **options):
    model = model or hypermodel()
    options = {"directory": directory, "hyperparameters": narrow(), "seed": 1, **options}
    if name == "TPETuner":
        options |= {"num_initial_points": 2}
    options |= {"max_epochs": 2, "factor": 2} if "Hyperband" in name else {"max_trials": max_trials}
    owner, _, kind = name.rpartition(".")
    return getattr(keras_tuner if owner else kne.tuning, kind)(model, model.objective, **options)


def make_pack_tuner(directory, max_trials, kind=None, y=Y, metric=None, **options):
    hp = options.pop("hyperparameters", None) or keras_tuner.HyperParameters()
    if "block_dim" not in hp:
        hp.Fixed("block_dim", 16)
    model = kne.tuning.NumEmbedHyperModel(kne.Schema.infer(X, y), space="pack", metric=metric)
    options |= {"directory": directory, "hyperparameters": hp, "seed": 1}
    return (kind or kne.tuning.TPETuner)(model, model.objective, max_trials, **options)


def wait_for_the_other_worker():
    """Keeps the first worker from ending a shared search before the second has had two trials."""
    name, flag = os.environ.get("KERASTUNER_TUNER_ID"), Path(sys.argv[2], "second")
    if name == "tuner1" and Witness.started == 2:
        flag.touch()
    for _ in range(3000 if name == "tuner0" else 0):
        time.sleep(0 if flag.exists() else 0.1)


class Witness(keras.callbacks.Callback):
    """Prints each trial's learning rate, and kills the process in the trial that it is told to."""

    started = 0

    def on_epoch_end(self, epoch, logs=None):
        if epoch == 0:
            Witness.started += 1
            print("TRIAL", float(self.model.optimizer.learning_rate), flush=True)
            wait_for_the_other_worker()
        elif Witness.started == int(os.environ.get("KILL_IN_TRIAL", 0)):
            os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    action, directory, *rest = sys.argv[1:]
    if action == "search":
        kne.tuning.TPETuner._worker_timeout = 8
        tuner = make_tuner("TPETuner", directory, int(rest[0]), seed=0)
        tuner.search(X, Y, **FIT, callbacks=[Witness()])
        assert tuner.get_best_models()  # Also in a worker, whose chief has ended.
    elif action == "packs":
        kne.tuning.TPETuner._worker_timeout = 8
        limits._ON_A_CPU = limits._ON_A_GPU = 2
        tuner = make_pack_tuner(directory, int(rest[0]))
        tuner.search(X, Y, **FIT, callbacks=[Witness()])
    else:
        scores = {}
        for name in rest:
            best = make_tuner(name, f"{directory}/{name}").get_best_models()[0]
            scores[name] = best.evaluate(*VALIDATION, return_dict=True, verbose=0)["rmse"]
        print("SCORES", json.dumps(scores))
