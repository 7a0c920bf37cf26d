"""Training through Keras's own engines for several devices."""

import json
import socket

import keras
import numpy as np
import pytest

from tests.helpers import finish, run_python, start_python

BACKEND = keras.backend.backend()
SCRIPT = ("-m", "tests.training.devices")


@pytest.mark.slow
@pytest.mark.every_backend
@pytest.mark.skipif(BACKEND == "torch", reason="Keras has no such engine for PyTorch")
def test_two_devices_match_one_although_the_rows_do_not_divide(tmp_path):
    run_python(*SCRIPT, "devices", tmp_path / "result.npy")
    np.testing.assert_allclose(*np.load(tmp_path / "result.npy"), atol=1e-5)


def start_workers(model, folder):
    with socket.socket() as first, socket.socket() as second:
        for listener in (first, second):
            listener.bind(("127.0.0.1", 0))
        cluster = {"worker": [f"127.0.0.1:{one.getsockname()[1]}" for one in (first, second)]}
    configs = [{"cluster": cluster, "task": {"type": "worker", "index": i}} for i in range(2)]
    return [
        start_python(*SCRIPT, "worker", folder / f"{i}.npy", model, TF_CONFIG=json.dumps(config))
        for i, config in enumerate(configs)
    ]


@pytest.mark.skipif(BACKEND != "tensorflow", reason="only TensorFlow has this strategy")
def test_several_workers_fail_in_keras_itself_or_else_train_one_model(tmp_path):
    workers = start_workers("dense", tmp_path)
    try:
        outputs = [worker.communicate(timeout=120)[0] for worker in workers]
    finally:
        for worker in workers:
            worker.kill()
    if any(worker.returncode for worker in workers):  # The limit that the docs state.
        assert any("PerReplica" in output for output in outputs), outputs[0][-2000:]
        return
    for worker in start_workers("ours", tmp_path):
        finish(worker)
    np.testing.assert_array_equal(*(np.load(tmp_path / f"{i}.npy") for i in range(2)))
