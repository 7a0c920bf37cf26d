"""The base of layers that work on bins."""

from collections.abc import Sequence
from dataclasses import asdict, fields
from typing import Any

import numpy as np

from keras_numembed.backends import read_eagerly
from keras_numembed.binning.edges import DEFAULT_NUM_BINS, BinOptions, check_edges, find_edges
from keras_numembed.data.rows import Rows
from keras_numembed.layers.base import edge_table
from keras_numembed.layers.base.adaptive import AdaptiveLayer
from keras_numembed.layers.base.input_checks import InputCheckingLayer, is_mostly_outside
from keras_numembed.layers.base.layer import Tensor

BIN_OPTIONS = tuple(field.name for field in fields(BinOptions))


class BinnedLayer(InputCheckingLayer, AdaptiveLayer):
    """A layer that holds each feature's edges, given or adapted.

    It takes the options of `compute_bin_edges` as keywords, and keeps each as an attribute.
    """

    _needs_normalized_input = False

    def __init__(
        self, num_bins: int | None = None, *, bin_edges: Sequence[Any] | None = None, **kwargs: Any
    ) -> None:
        if num_bins is not None and bin_edges is not None:
            raise ValueError(
                f"Give `num_bins` or `bin_edges`, not both. Received: num_bins={num_bins!r}"
            )
        given = {name: kwargs.pop(name) for name in BIN_OPTIONS if name in kwargs}
        super().__init__(**kwargs)
        self.bin_edges = None if bin_edges is None else check_edges(bin_edges)
        if self.bin_edges is not None:
            num_bins = max(1, *(len(edges) - 1 for edges in self.bin_edges))
        options = BinOptions(DEFAULT_NUM_BINS if num_bins is None else num_bins, **given)
        options.warn_if_unused()
        for name, value in asdict(options).items():
            setattr(self, name, value)

    @property
    def width(self) -> int:
        return self.num_bins

    @property
    def _uses_target(self) -> bool:
        return self.strategy == "tree"

    @property
    def _is_fixed(self) -> bool:
        return self.bin_edges is not None

    @property
    def _bins(self) -> edge_table.Bins:
        """The bins, as tensors."""
        return edge_table.Bins(self.edges)

    def _build_features(self, num_features: int) -> None:
        table: Any = np.nan
        if self.bin_edges is not None:
            if len(self.bin_edges) != num_features:
                raise ValueError(
                    f"`{self.name}` has `bin_edges` for {len(self.bin_edges)} features. "
                    f"Received: input with {num_features} features"
                )
            table = edge_table.pack(self.bin_edges, self.num_bins + 1)
        self.edges = self._add_state("edges", (num_features, self.num_bins + 1), table)

    def _state_options(self) -> Any:
        return self._bin_options()

    def _compute_state(self, rows: Rows, task: str | None) -> list[np.ndarray]:
        return [edge_table.pack(self._find_edges(rows, task), self.num_bins + 1)]

    def _find_edges(self, rows: Rows, task: str | None) -> list[np.ndarray]:
        """Returns the edges that `adapt` sets."""
        return find_edges(rows, BinOptions(**self._bin_options()), task)

    def get_bin_edges(self) -> list[np.ndarray]:
        """Returns each feature's edges, as `compute_bin_edges` does."""
        self._require_adapted()
        if not self.built:
            return [edges.copy() for edges in self.bin_edges or ()]
        return edge_table.unpack(np.asarray(read_eagerly(self.edges)))

    def _needs_new_bins(self, x: np.ndarray) -> bool:
        """Tells whether the bins miss these values, while nothing learned depends on them."""
        return not self._is_fixed and self._is_untrained and self._find_misfits(x, np).any()

    def _find_misfits(self, x: Tensor, ops: Any) -> Tensor:
        edges: Any = read_eagerly(self.edges) if ops is np else ops.convert_to_tensor(self.edges)
        return is_mostly_outside(x, edges[:, 0], edges[:, -1], ops)

    def _describe_misfits(self, features: list[int]) -> str:
        return (
            f"`{self.name}` will learn little from its features {features}, whose values lie "
            "outside their bins. Were the bins found before a normalisation? "
            "`keras_numembed.adapt(model, x, y)` finds them on the values that reach the layer."
        )

    def _missing_stand_in(self) -> Tensor:
        return self._bins.lower[:, 0]

    def get_config(self) -> dict[str, Any]:
        config = super().get_config() | self._bin_options()
        return config if self.bin_edges is None else config | {"num_bins": None}

    def _bin_options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in BIN_OPTIONS}
