"""Raw columns into a SavedModel."""

import keyword
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from keras_numembed.data.reader import UNKNOWN
from keras_numembed.models.export.plan import ExportPlan


def plain_name(name: Any) -> str:
    """Returns a name that a SavedModel takes.

    Accents go, another letter beyond ASCII becomes `u` and its code, any other sign becomes `_`,
    a name that does not start with a letter gets `x` in front, and a word of Python's `_` after.
    """
    text = "".join(
        c for c in unicodedata.normalize("NFD", str(name)) if not unicodedata.combining(c)
    )
    text = re.sub(r"[^\x00-\x7f]", lambda c: f"u{ord(c[0]):x}", re.sub(r"\W", "_", text))
    if keyword.iskeyword(text) or text == "self":
        return f"{text}_"
    return text if text[:1].isalpha() else f"x{text}"


def names_in_file(plan: ExportPlan) -> tuple[list[str], list[str]]:
    """Returns the names of the file's inputs and of its outputs."""
    inputs = _distinct_names("columns", [one.name for one in plan.inputs])
    return inputs, _distinct_names("outputs", [one.name or "output_0" for one in plan.outputs])


def _distinct_names(subject: str, names: Sequence[str]) -> list[str]:
    seen: dict[str, str] = {}
    for name in names:
        if (other := seen.setdefault(plain_name(name).lower(), name)) != name:
            raise ValueError(
                f"The {subject} {other!r} and {name!r} would both be named {plain_name(name)!r} in "
                "a SavedModel, which ignores case. Rename one, or use format='onnx'."
            )
    return list(map(plain_name, names))


def write(inner: str, path: str, plan: ExportPlan) -> None:
    """Wraps the SavedModel at `inner`."""
    module, ops = tf.Module(), _Ops()
    module.graph = tf.saved_model.load(inner)
    input_names, output_names = names_in_file(plan)
    specs = {
        name: tf.TensorSpec([None, *one.shape], one.dtype, name)
        for name, one in zip(input_names, plan.inputs, strict=True)
    }

    @tf.function(autograph=False)
    def predict(*values: Any) -> list[Any]:
        x = plan.feed(values, ops)
        outputs = tf.nest.flatten(module.graph.serve(x if len(x) > 1 else x[0]))
        return [one.apply(y, ops) for one, y in zip(plan.decodings, outputs, strict=True)]

    @tf.function(input_signature=[specs], autograph=False)
    def serve(columns: dict[str, Any]) -> Any:
        values = predict(*(columns[name] for name in specs))
        named = {output.name: value for output, value in zip(plan.outputs, values, strict=True)}
        return named.get(None, named)

    @tf.function(autograph=False)
    def signature(*values: Any) -> dict[str, Any]:
        return dict(zip(output_names, predict(*values), strict=True))

    default = signature.get_concrete_function(*specs.values())
    module.serve = serve
    module.tables = list(ops.tables.values())
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)  # JAX's do not save.
    tf.saved_model.save(module, path, {"serve": default, "serving_default": default}, options)
    tf.io.gfile.makedirs(f"{path}/assets.extra")
    with tf.io.gfile.GFile(f"{path}/assets.extra/keras_numembed.json", "w") as file:
        file.write(plan.describe(input_names, output_names))


class _Ops:
    floor, isnan = staticmethod(tf.floor), staticmethod(tf.math.is_nan)
    cast, zeros_like = staticmethod(tf.cast), staticmethod(tf.zeros_like)

    def __init__(self) -> None:
        self.tables: dict[Any, Any] = {}

    def where(self, condition: Any, value: float, x: Any) -> Any:
        return tf.where(condition, tf.constant(value, x.dtype), x)

    def stack(self, columns: list[Any]) -> Any:
        return tf.stack(columns, axis=1)

    def column(self, x: Any, index: int) -> Any:
        return x[:, index]

    def mix(self, x: Any, matrix: Any) -> Any:
        """A GPU would round a matrix product to three digits."""
        return tf.reduce_sum(x[:, :, None] * matrix.astype("float32"), axis=1)

    def flatten(self, x: Any) -> Any:
        return tf.reshape(x, [-1])

    def lookup(self, text: Any, codes: dict[str, int]) -> Any:
        if (key := tuple(codes.items())) not in self.tables:
            with tf.init_scope():
                pairs = tf.lookup.KeyValueTensorInitializer(list(codes), list(codes.values()))
                self.tables[key] = tf.lookup.StaticHashTable(pairs, UNKNOWN)
        return self.tables[key].lookup(tf.strings.strip(text))
