"""Raw columns into a SavedModel."""

import re
import unicodedata
from typing import Any

import tensorflow as tf

from keras_numembed.data.categories import UNKNOWN
from keras_numembed.data.schema import Schema
from keras_numembed.models.export.plan import Ending, graph_inputs


def plain_name(name: Any) -> str:
    """Returns a name that a SavedModel takes.

    Accents go, another letter beyond ASCII becomes `u` and its code, any other sign becomes `_`,
    and a name that does not start with a letter gets `x` in front.
    """
    text = "".join(
        c for c in unicodedata.normalize("NFD", str(name)) if not unicodedata.combining(c)
    )
    text = re.sub(r"[^\x00-\x7f]", lambda c: f"u{ord(c[0]):x}", re.sub(r"\W", "_", text))
    return text if text[:1].isalpha() else f"x{text}"


def input_names(schema: Schema | None) -> list[str]:
    """Returns each column's name in the file, if no two are the same."""
    columns: dict[str, Any] = {}
    for column in schema.names if schema else ():
        if (other := columns.setdefault(plain_name(column), column)) != column:
            raise ValueError(
                f"The columns {other!r} and {column!r} would both be named {plain_name(column)!r} "
                "in a SavedModel. Rename one, or use format='onnx', which keeps every name."
            )
    return list(columns)


def write(inner: str, path: str, schema: Schema | None, endings: list[Ending]) -> None:
    """Wraps the SavedModel at `inner`."""
    module, ops = tf.Module(), _Ops()
    module.graph = tf.saved_model.load(inner)
    specs = module.graph.signatures["serving_default"].structured_input_signature[1]
    if schema:
        dtypes = [tf.string if one.kind == "category" else tf.float64 for one in schema.columns]
        pairs = zip(input_names(schema), dtypes, strict=True)
        specs = {name: tf.TensorSpec([None], dtype, name) for name, dtype in pairs}

    def predict(columns: dict[str, Any]) -> Any:
        x = graph_inputs(schema, [columns[name] for name in specs], ops) if schema else columns
        outputs = tf.nest.flatten(module.graph.serve(x if len(x) > 1 else next(iter(x.values()))))
        values = [one.apply(y, ops) for one, y in zip(endings, outputs, strict=True)]
        if endings[0].name is None:
            return values[0]
        return {one.name: value for one, value in zip(endings, values, strict=True)}

    core = tf.function(predict, autograph=False)

    def signature(*columns: Any) -> dict[str, Any]:
        outputs = core(dict(zip(specs, columns, strict=True)))
        named = outputs if isinstance(outputs, dict) else {"output_0": outputs}
        return {plain_name(name): value for name, value in named.items()}

    module.serve = tf.function(
        lambda columns: core(columns), input_signature=[specs], autograph=False
    )
    default = tf.function(signature, autograph=False).get_concrete_function(*specs.values())
    module.tables = list(ops.tables.values())
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)  # JAX's do not save.
    tf.saved_model.save(module, path, {"serve": default, "serving_default": default}, options)


class _Ops:
    floor, isnan = staticmethod(tf.floor), staticmethod(tf.math.is_nan)
    cast, matmul = staticmethod(tf.cast), staticmethod(tf.matmul)
    zeros_like = staticmethod(tf.zeros_like)

    def __init__(self) -> None:
        self.tables: dict[Any, Any] = {}

    def where(self, condition: Any, value: float, x: Any) -> Any:
        return tf.where(condition, tf.constant(value, x.dtype), x)

    def stack(self, columns: list[Any]) -> Any:
        return tf.stack(columns, axis=1)

    def flatten(self, x: Any) -> Any:
        return tf.reshape(x, [-1])

    def lookup(self, text: Any, codes: dict[str, int]) -> Any:
        if (key := tuple(codes.items())) not in self.tables:
            with tf.init_scope():
                pairs = tf.lookup.KeyValueTensorInitializer(list(codes), list(codes.values()))
                self.tables[key] = tf.lookup.StaticHashTable(pairs, UNKNOWN)
        return self.tables[key].lookup(tf.strings.strip(text))
