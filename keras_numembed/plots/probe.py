"""One view of a layer, a model or an estimator: its embedding, in the features' own units."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
from sklearn.utils.validation import check_is_fitted

from keras_numembed.binning.sorting import flip_negatives
from keras_numembed.data.arrays import column_names, read_features
from keras_numembed.data.schema import Feature, Schema
from keras_numembed.estimators.base import NumEmbedEstimator
from keras_numembed.layers.base.binned import BinnedLayer
from keras_numembed.layers.base.layer import Piece
from keras_numembed.models.inputs import schema_of, symbolic_inputs
from keras_numembed.models.outputs import describe_outputs
from keras_numembed.models.tasks import decide_task
from keras_numembed.tabular import tracing
from keras_numembed.tabular.table_features import TableFeatures
from keras_numembed.tabular.table_layer import TableLayer

_TAIL, _TAIL_SCORE = 0.005, 2.576  # A long tail would squeeze the rest into a corner.
_FAR = np.float32(1e30)


class EmbeddingProbe:
    """The first embedding in a source. "Raw" values are those that its model takes.

    Attributes:
        layer: The embedding.
        names: Each numerical feature's name.
        positions: Each one's place in the embedding's input.
        task: The task that the source's model implies, if any.
        x: The given rows' raw values, or None.
    """

    def __init__(self, source: Any, x: Any, names: Sequence[Any] | None) -> None:
        if isinstance(source, NumEmbedEstimator):
            check_is_fitted(source)
            source = source.table_model_
        self.layer = _first_embedding(source)
        self.model = source if isinstance(source, keras.Model) else None
        outputs = describe_outputs(self.model) if self.model else []
        self.task = decide_task(outputs[0]) if len(outputs) == 1 else None
        # A `TableFeatures` holds a graph like a builder's.
        holder = next((one for one in tracing.sublayers(source) if _holds(one, self.layer)), None)
        self.model = holder.graph if holder else self.model
        if not self.layer.built and getattr(self.layer, "bin_edges", None) is not None:
            self.layer.build((None, len(self.layer.bin_edges)))
        if not self.layer.built:
            raise ValueError(f"`{self.layer.name}` is not built. Call `adapt` or train it first.")
        self._width = self.layer.num_features
        self.positions = self._columns = list(range(self._width))
        self.features: list[Feature] = []
        if schema := _schema_of(holder or self.layer) or _schema_of(source):
            self._use_schema(schema)
            is_raw = schema_of(source) or not isinstance(x, np.ndarray)
            x = schema.transform(x) if is_raw and x is not None else x
        x = x["numerical"] if isinstance(x, Mapping) and "numerical" in x else x
        self.x, count = None if x is None else read_features(x), len(self.positions)
        if self.x is not None:
            if self.x.shape[-1] != self._width:
                raise ValueError(
                    f"`x` must have the {self._width} columns that `{self.layer.name}` was built "
                    f"for. Received: {self.x.shape[-1]} columns"
                )
            self.x = self.x.reshape(-1, self._width)[:, self._columns]
        if names is None:
            own = [
                f.name if f.is_derived else f.column.name for f in self.features
            ] or column_names(x)
            names = [n if isinstance(n, str) else f"feature {n}" for n in own or range(count)]
        if isinstance(names, str) or len(names) != count:
            raise ValueError(f"`names` must name the {count} features. Received: {names!r}")
        self.names = list(names)
        self._check_path()

    def piece_of(self, index: int) -> tuple[Piece, int]:
        """Returns the part that embeds a feature, with bins if one has, and its place there."""
        own = [one for one in self.layer._pieces() if self.positions[index] in one.features]
        piece = next((one for one in own if binned_part(one.layer)), own[0])
        return piece, list(piece.features).index(self.positions[index])

    def own_edges(self) -> list[np.ndarray | None]:
        """Returns each feature's edges as its layer holds them, or None if it has no bins."""
        pieces = [self.piece_of(index) for index in range(len(self.names))]
        layers = {id(piece.layer): binned_part(piece.layer) for piece, _ in pieces}
        edges = {key: layer.get_bin_edges() for key, layer in layers.items() if layer}
        return [edges[id(p.layer)][place] if id(p.layer) in edges else None for p, place in pieces]

    def reaching(self, raw: np.ndarray) -> np.ndarray:
        """Returns what the embedding gets for raw values of shape (rows, features)."""
        given, raw = raw, np.zeros((len(raw), self._width), np.float32)
        raw[:, self._columns] = given
        if self.model is None:
            return raw
        inputs, structure = raw, symbolic_inputs(self.model)
        if structure is not None:
            tensors = keras.tree.flatten(structure)
            own = [t for t in tensors if "float" in t.dtype and t.shape[1:] == raw.shape[1:]]
            if len(own) != 1:
                raise ValueError(
                    f"The model must have one input of {raw.shape[1]} numbers a row. Pass the "
                    "layer alone, with the values that reach it after any normalisation. "
                    f"Received: shapes {[tensor.shape for tensor in tensors]}"
                )
            inputs = keras.tree.map_structure(
                lambda t: raw if t is own[0] else np.zeros((len(raw), *t.shape[1:]), t.dtype),
                structure,
            )
        return tracing.values_reaching(self.model, inputs, self.layer, often=True)

    def normalized(self, raw: np.ndarray) -> np.ndarray:
        """Returns the values in which the edges are: after any normaliser inside the layer too."""
        values = self.reaching(raw)
        if _schema_of(self.layer) is None:
            return values
        return keras.ops.convert_to_numpy(
            through(self.layer._preparation(), values[:, self.positions])
        )

    def edges(self) -> list[np.ndarray | None]:
        """Returns each feature's edges as raw values."""
        edges = self.own_edges()
        if all(one is None for one in edges):
            raise ValueError(
                f"Only the Q and T kinds have bins, and `{self.layer.name}` is neither."
            )
        filled = [np.zeros(1, np.float32) if one is None else one for one in edges]
        rows = np.arange(max(map(len, filled)))
        raw = self._invert(np.stack([one[np.minimum(rows, len(one) - 1)] for one in filled], 1))
        return [
            None if e is None else column[: len(e)] for column, e in zip(raw.T, edges, strict=True)
        ]

    def span(self) -> np.ndarray:
        """Returns the raw values between which to draw each feature: shape (2, features)."""
        usual = np.array([-_TAIL_SCORE, _TAIL_SCORE], np.float32)
        ends = usual[:, None].repeat(len(self.names), 1)
        if self.x is not None:
            ends = np.transpose([_central(column[np.isfinite(column)]) for column in self.x.T])
        else:
            outer = np.transpose([usual if e is None else e[[0, -1]] for e in self.own_edges()])
            is_raw = np.array_equal(self.normalized(ends), ends)
            ends = outer if is_raw else self._invert(np.clip(ends, *outer))
        is_point = ends[0] == ends[1]
        return ends + np.outer([-1, 1], is_point * np.maximum(abs(ends[0]) / 10, 0.5))

    def shown(self, raw: np.ndarray, index: int) -> np.ndarray:
        """Returns one feature's raw values in the table's units."""
        if not self.features or self.features[index].is_derived:
            return raw
        column = self.features[index].column
        values = column.shift.undo(raw)
        return (values * 1000).astype("datetime64[ms]") if column.kind == "date" else values

    def _use_schema(self, schema: Schema) -> None:
        """Finds the numerical features in `schema.transform`'s array."""
        self._width = schema.num_features
        self._columns = [i for i, one in enumerate(schema.features) if not one.cardinality]
        for layer in self.model.layers if self.model else ():
            if layer.name == "numerical_without_cycles":
                self._columns = [self._columns[index] for index in layer.positions]
        self.features = [schema.features[index] for index in self._columns]
        if self.layer.num_features == schema.num_features:
            self.positions = self._columns

    def _check_path(self) -> None:
        """Raises unless each value reaches the embedding by itself, through a rising function."""
        raw = np.random.default_rng(0).uniform(0, 2, (16, len(self.names))).astype(np.float32)
        order = raw.argsort(axis=0)
        found = self.normalized(np.sort(raw, axis=0))
        is_alone = np.allclose(
            np.take_along_axis(self.normalized(raw), order, 0), found, equal_nan=True
        )
        if not is_alone or (np.diff(found, axis=0) < -1e-5).any():
            raise ValueError(
                f"The layers before `{self.layer.name}` must map each feature by itself, in "
                "rising order. Pass the layer alone, with the values that reach it."
            )

    def _invert(self, targets: np.ndarray) -> np.ndarray:
        """Undoes any rising normaliser, by bisection over the float32 numbers."""
        if np.array_equal(self.normalized(targets), targets):
            return targets
        far = np.broadcast_to(_FAR, targets.shape)
        floor, ceiling = (self.normalized(sign * far) for sign in (-1, 1))
        targets = np.fmin(np.fmax(targets, floor), ceiling)
        low, high = (
            flip_negatives((sign * far).view(np.int32)).astype(np.int64) for sign in (-1, 1)
        )

        def to_floats(keys: np.ndarray) -> np.ndarray:
            return flip_negatives(keys.astype(np.int32)).view(np.float32)

        while (high - low > 1).any():
            middle = (low + high) // 2
            found = self.normalized(to_floats(middle))
            is_past = (found >= targets) & ~(found <= floor)  # Passes a clipped lower end.
            low, high = np.where(is_past, low, middle), np.where(is_past, middle, high)
        raw = to_floats(high)
        if self.x is not None:  # A constant feature's normaliser says nothing of its value.
            return np.where(floor == ceiling, np.nan_to_num(self.x[0]), raw)
        return np.where(floor == ceiling, 0, raw)


def binned_part(layer: Any) -> BinnedLayer | None:
    """Returns the part of an embedding that has bins, if any does."""
    return next((one for one in tracing.sublayers(layer) if isinstance(one, BinnedLayer)), None)


def through(layers: Sequence[Any], values: Any) -> Any:
    """Applies the layers in turn."""
    for layer in layers:
        values = layer(values)
    return values


def _schema_of(source: Any) -> Schema | None:
    return source.schema if isinstance(source, TableLayer) else schema_of(source)


def _holds(layer: Any, embedding: Any) -> bool:
    return isinstance(layer, TableFeatures) and embedding in layer.graph.layers


def _first_embedding(source: Any) -> Any:
    if isinstance(source, keras.layers.Layer):
        for layer in tracing.sublayers(source):
            if getattr(layer, "_is_embedding", False) and layer.name != "target_embedding":
                return layer
    received = "a model with none" if isinstance(source, keras.Model) else type(source).__name__
    raise ValueError(
        "`source` must be an embedding or an encoding, or a model or a fitted estimator that has "
        f"one. Received: {received}"
    )


def _central(values: np.ndarray) -> np.ndarray:
    if not values.size:
        return np.zeros(2)
    ends = np.quantile(values, [_TAIL, 1 - _TAIL], method="nearest")
    return ends if ends[0] < ends[1] else np.quantile(values, [0, 1])
