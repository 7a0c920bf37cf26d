"""One view of a layer, a model or an estimator: its embedding, in the features' own units."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
from sklearn.utils.validation import check_is_fitted

from keras_numembed.binning.sorting import flip_negatives
from keras_numembed.data.arrays import column_names, read_features
from keras_numembed.estimators.base import NumEmbedEstimator
from keras_numembed.layers.base import FeatureLayer
from keras_numembed.layers.binned import BinnedLayer
from keras_numembed.layers.rescaling import RescalingLayer
from keras_numembed.models import tracing
from keras_numembed.models.inputs import symbolic_inputs
from keras_numembed.models.outputs import task_of

_TAIL, _TAIL_SCORE = 0.005, 2.576  # A long tail would squeeze the rest into a corner.
_FAR = np.float32(1e30)


class EmbeddingProbe:
    """The first embedding in a source. "Raw" values are those that its model takes.

    Attributes:
        layer: The embedding.
        names: Each feature's name.
        task: The task that the source's model implies, if any.
        x: The given rows' raw values, or None.
    """

    def __init__(self, source: Any, x: Any, names: Sequence[Any] | None) -> None:
        self.quantities = None
        if isinstance(source, NumEmbedEstimator):
            check_is_fitted(source)
            self.quantities = source.encoder_.numerical
            x, source = None if x is None else source.encoder_.transform(x), source.model_
        self.layer = _first_embedding(source)
        self.model = source if isinstance(source, keras.Model) else None
        self.task = self.model and task_of(self.model)
        x = x["numerical"] if isinstance(x, Mapping) and "numerical" in x else x
        self.x = None if x is None else read_features(x)
        if not self.layer.built and getattr(self.layer, "bin_edges", None) is not None:
            self.layer.build((None, len(self.layer.bin_edges)))
        if not self.layer.built:
            raise ValueError(f"`{self.layer.name}` is not built. Call `adapt` or train it first.")
        count = self.layer.num_features
        if self.x is not None:
            self.layer.check_columns(self.x.shape[-1])
            self.x = self.x.reshape(-1, count)
        if names is None:
            own = [one.name for one in self.quantities] if self.quantities else column_names(x)
            names = [n if isinstance(n, str) else f"feature {n}" for n in own or range(count)]
        if isinstance(names, str) or len(names) != count:
            raise ValueError(f"`names` must name the {count} features. Received: {names!r}")
        self.names = list(names)
        self._check_path()

    @property
    def binned(self) -> BinnedLayer | None:
        """The part of the embedding that has bins, if any does."""
        return next((p for p in tracing.sublayers(self.layer) if isinstance(p, BinnedLayer)), None)

    def reaching(self, raw: np.ndarray) -> np.ndarray:
        """Returns what the embedding gets for raw values of shape (rows, features)."""
        if self.model is None:
            return raw
        inputs, structure = raw, symbolic_inputs(self.model)
        if structure is not None:
            tensors = keras.tree.flatten(structure)
            own = [t for t in tensors if "float" in t.dtype and t.shape[1:] == raw.shape[1:]]
            if len(own) != 1:
                raise ValueError(
                    f"The model must have one input of {raw.shape[1]} numbers a row. Pass the "
                    f"layer alone. Received: shapes {[tensor.shape for tensor in tensors]}"
                )
            inputs = keras.tree.map_structure(
                lambda t: raw if t is own[0] else np.zeros((len(raw), *t.shape[1:]), t.dtype),
                structure,
            )
        return tracing.values_reaching(self.model, inputs, [self.layer])[0]

    def edges(self) -> list[np.ndarray]:
        """Returns each feature's edges as raw values."""
        if self.binned is None:
            raise ValueError(
                f"Only the Q and T kinds have bins, and `{self.layer.name}` is neither."
            )
        edges = self.binned.get_bin_edges()
        rows = np.arange(max(map(len, edges)))
        raw = self._invert(np.stack([one[np.minimum(rows, len(one) - 1)] for one in edges], 1))
        return [column[: len(one)] for column, one in zip(raw.T, edges, strict=True)]

    def span(self) -> np.ndarray:
        """Returns the raw values between which to draw each feature: shape (2, features)."""
        ends = np.array([[-_TAIL_SCORE], [_TAIL_SCORE]], np.float32).repeat(len(self.names), 1)
        if self.x is not None:
            ends = np.transpose([_central(column[np.isfinite(column)]) for column in self.x.T])
        elif self.binned is None:
            ends = self._invert(ends)
        elif np.array_equal(self.reaching(ends), ends):
            ends = np.transpose([edges[[0, -1]] for edges in self.edges()])
        else:
            least, most = np.transpose([edges[[0, -1]] for edges in self.binned.get_bin_edges()])
            ends = self._invert(np.clip(ends, least, most))
        is_point = ends[0] == ends[1]
        return ends + np.outer([-1, 1], is_point * np.maximum(abs(ends[0]) / 10, 0.5))

    def shown(self, raw: np.ndarray, index: int) -> np.ndarray:
        """Returns one feature's raw values in the table's units."""
        if self.quantities is None:
            return raw
        values = self.quantities[index].shift.undo(raw)
        if self.quantities[index].kind == "date":
            return (values * 1000).astype("datetime64[ms]")
        return values

    def _check_path(self) -> None:
        """Raises unless each value reaches the embedding by itself, through a rising function."""
        raw = np.random.default_rng(0).uniform(0, 2, (16, len(self.names))).astype(np.float32)
        order = raw.argsort(axis=0)
        found = self.reaching(np.sort(raw, axis=0))
        is_alone = np.allclose(
            np.take_along_axis(self.reaching(raw), order, 0), found, equal_nan=True
        )
        if not is_alone or (np.diff(found, axis=0) < -1e-5).any():
            raise ValueError(
                f"The layers before `{self.layer.name}` must map each feature by itself, in "
                "rising order. Pass the layer alone, with the values that reach it."
            )

    def _invert(self, targets: np.ndarray) -> np.ndarray:
        """Undoes any rising normaliser, by bisection over the float32 numbers."""
        if np.array_equal(self.reaching(targets), targets):
            return targets
        far = np.broadcast_to(_FAR, targets.shape)
        floor, ceiling = (self.reaching(sign * far) for sign in (-1, 1))
        targets = np.fmin(np.fmax(targets, floor), ceiling)
        low, high = (
            flip_negatives((sign * far).view(np.int32)).astype(np.int64) for sign in (-1, 1)
        )

        def to_floats(keys: np.ndarray) -> np.ndarray:
            return flip_negatives(keys.astype(np.int32)).view(np.float32)

        while (high - low > 1).any():
            middle = (low + high) // 2
            found = self.reaching(to_floats(middle))
            is_past = (found >= targets) & ~(found <= floor)  # Passes a clipped lower end.
            low, high = np.where(is_past, low, middle), np.where(is_past, middle, high)
        raw = to_floats(high)
        if self.x is not None:  # A constant feature's normaliser says nothing of its value.
            return np.where(floor == ceiling, np.nan_to_num(self.x[0]), raw)
        return np.where(floor == ceiling, 0, raw)


def _first_embedding(source: Any) -> Any:
    if isinstance(source, keras.layers.Layer):
        for layer in tracing.sublayers(source):
            if isinstance(layer, FeatureLayer) and not isinstance(layer, RescalingLayer):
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
