"""Set-up shared by the tests and the docstrings' examples."""

import gc
import os
import socket
from collections.abc import Iterator
from importlib.metadata import version
from typing import Any
from unittest import mock

import hypothesis
import numpy as np
import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ["MPLBACKEND"] = "Agg"
os.environ.pop("KERAS_NUMEMBED_DATA", None)
# The models here are tiny and run a few times, so optimising their machine code never pays.
os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes"
# On a GPU, the test processes share its memory, and multiply in full float32.
os.environ |= {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "TF_FORCE_GPU_ALLOW_GROWTH": "true"}
os.environ |= {"JAX_DEFAULT_MATMUL_PRECISION": "highest", "NVIDIA_TF32_OVERRIDE": "0"}
gc.set_threshold(50_000, 20, 20)  # By default it runs thousands of times while Keras loads.
hypothesis.settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True)
hypothesis.settings.load_profile("quick")


def pytest_sessionstart(session: pytest.Session) -> None:
    """Skips TensorFlow's graph optimiser, and starts JAX with its older, quicker code generator.

    An XLA that does not know the flag aborts, so TensorFlow's and other releases' never see it.
    """
    if session.config.pluginmanager.has_plugin("dsession"):
        return  # This process only hands the tests out, and need not wait for Keras.
    import keras

    keras.config.disable_traceback_filtering()  # It wraps every call of a layer anew.
    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
    if keras.backend.backend() == "jax" and version("jaxlib").startswith("0.10."):
        flags = os.environ["XLA_FLAGS"] + " --xla_cpu_use_fusion_emitters=false"
        with mock.patch.dict(os.environ, XLA_FLAGS=flags):
            keras.ops.zeros(1)


def pytest_collection_finish() -> None:
    """Keeps the garbage collector from going over the imported modules again and again."""
    gc.freeze()


@pytest.fixture(autouse=True)
def _isolate(doctest_namespace: dict[str, Any], monkeypatch: pytest.MonkeyPatch) -> Iterator[None]:
    """Seeds each test, keeps it from looking up any host, and resets Keras's settings."""
    import keras

    import keras_numembed as kne

    def refuse(host: str, *args: Any, **kwargs: Any) -> None:
        raise AssertionError(f"A test tried to reach {host}")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    doctest_namespace.update(keras=keras, np=np, kne=kne)
    keras.utils.set_random_seed(0)
    yield
    keras.config.set_dtype_policy("float32")
    keras.config.enable_interactive_logging()
