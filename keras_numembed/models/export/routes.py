"""Which exports work, by format, backend and precision."""

from typing import Any

import keras

from keras_numembed.internals import sublayers

_BACKENDS = {"tf_saved_model": ("tensorflow", "jax"), "onnx": ("tensorflow", "torch")}
_UNREADABLE_DTYPES = {"onnx": {"bfloat16"}, "litert": {"float16", "bfloat16"}}
_OLDEST_OPSET = 13
_OLDEST_KERAS_FOR_TORCH = (3, 14)


def exporter_options(model: keras.Model, format: str, options: dict[str, Any]) -> dict[str, Any]:
    """Refuses what would give a file that does not load, and returns the options for Keras."""
    backend = keras.backend.backend()
    dtypes = {layer.dtype_policy.compute_dtype for layer in sublayers(model)}
    if unreadable := dtypes & _UNREADABLE_DTYPES.get(format, set()):
        raise ValueError(
            f"format={format!r} needs a float32 model. Build one under that dtype policy, and give "
            f"it these weights with `set_weights`. Received: layers in {min(unreadable)}"
        )
    if (opset := options.get("opset_version")) is not None and opset < _OLDEST_OPSET:
        raise ValueError(f"`opset_version` must be at least {_OLDEST_OPSET}. Received: {opset}")
    version = tuple(map(int, keras.__version__.split(".")[:2]))
    if (format, backend) == ("onnx", "torch") and version < _OLDEST_KERAS_FOR_TORCH:
        raise ValueError(
            "ONNX from the torch backend needs Keras {}.{} or later. ".format(
                *_OLDEST_KERAS_FOR_TORCH
            )
            + f"Upgrade it, or export on TensorFlow. Received: Keras {keras.__version__}"
        )
    if (format, backend) == ("tf_saved_model", "jax"):  # Else it runs only where it was made.
        platforms = {"native_serialization_platforms": ("cpu", "cuda")}
        return {**options, "jax2tf_kwargs": platforms | (options.get("jax2tf_kwargs") or {})}
    return options


def check_raw_route(model: keras.Model, format: str) -> None:
    """Raises unless this backend can put raw columns and decoding around the model."""
    if format not in _BACKENDS:
        raise ValueError(
            f"For a model with a schema or a quantile head, `format` must be one of "
            f"{list(_BACKENDS)}: the others cannot take text or float64. Received: {format!r}"
        )
    if format == "onnx" and any(tensor.dtype == "string" for tensor in model.inputs):
        raise ValueError("ONNX cannot hold Keras's text layers. Use format='tf_saved_model'.")
    backend = keras.backend.backend()
    if backend not in _BACKENDS[format]:
        other = next(name for name, backends in _BACKENDS.items() if backend in backends)
        raise ValueError(
            f"format={format!r} cannot be exported from the {backend} backend. Use "
            f"format={other!r}. Or save the model, and export it with KERAS_BACKEND=tensorflow."
        )
