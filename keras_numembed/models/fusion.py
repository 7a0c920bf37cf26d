"""Rewriting a model's graph so that an embedding's linear map costs nothing."""

from typing import Any, NamedTuple

import keras
import numpy as np

from keras_numembed.layers.base import Tensor
from keras_numembed.models.folding import ends_in_linear_map, fold
from keras_numembed.models.inputs import symbolic_inputs
from keras_numembed.models.tracing import sublayers


class _Call(NamedTuple):
    layer: Any
    inputs: list[Tensor]
    outputs: list[Tensor]


class _Chain(NamedTuple):
    """An embedding, its `Flatten`, perhaps a `Concatenate`, and the `Dense` that they feed."""

    embedding: Any
    join: keras.layers.Concatenate | None
    dense: keras.layers.Dense
    position: int  # Of the embedding among the concatenated parts.
    widths: list[int]


def fuse(model: keras.Model) -> keras.Model:
    """Returns an equal model with an embedding's closing linear map folded into the next layer.

    The map is multiplied into the kernel of the dense layer that reads the flattened embedding.
    That gives MLP-L the size and cost of a plain MLP. With `allow_missing`, the result also
    holds one fixed vector a feature. For the other kinds it saves work only if the linear map
    widens its input.

    Args:
        model: A Sequential or functional model in which L, Q-L, T-L, PL, or one of their layers
            with no activation, feeds `Flatten` and then `Dense`. It is left unchanged.

    Example:
        >>> embedding = kne.NumericalEmbedding("L", allow_missing=False)
        >>> fused = fuse(kne.build_mlp(8, embedding=embedding))
        >>> fused.count_params() == kne.build_mlp(8, embedding=None).count_params()
        True
    """
    if symbolic_inputs(model) is None:
        raise ValueError("`model` must be Sequential or functional, with a `keras.Input`.")
    copy = keras.models.clone_model(model)
    copy.set_weights(model.get_weights())
    for layer in sublayers(copy):
        if isinstance(layer, keras.layers.Normalization):
            layer.finalize_state()  # It does not notice `set_weights`.
    if isinstance(copy, keras.Sequential):
        copy = keras.Model(copy.inputs[0], copy.outputs[0], name=copy.name)
    chain = _find_chain(copy)
    embedding_input: list[Tensor] = []
    parts: list[Tensor] = []

    def call(layer: Any, *args: Any, **kwargs: Any) -> Tensor:
        if layer is chain.embedding:
            embedding_input.append(args[0])
        if layer is chain.join:
            parts[:] = keras.tree.flatten(args)
        if layer is chain.dense:
            return _fused_dense(chain, embedding_input[0], parts)
        return layer(*args, **kwargs)

    return _replay(copy, call)


def _replay(model: keras.Model, call: Any) -> keras.Model:
    """Makes a new graph by passing each of the model's own layers to `call`."""
    return keras.models.clone_model(model, clone_function=lambda layer: layer, call_function=call)


def _find_chain(model: keras.Model) -> _Chain:
    calls: list[_Call] = []

    def record(layer: Any, *args: Any, **kwargs: Any) -> Tensor:
        outputs = layer(*args, **kwargs)
        calls.append(_Call(layer, keras.tree.flatten((args, kwargs)), keras.tree.flatten(outputs)))
        return outputs

    outputs = _replay(model, record).outputs

    def only_reader(source: _Call | None, kind: type) -> _Call | None:
        tensor = source and source.outputs[0]
        readers = [call for call in calls for used in call.inputs if used is tensor]
        if source is None or len(readers) != 1 or any(tensor is output for output in outputs):
            return None
        is_shared = sum(call.layer in (source.layer, readers[0].layer) for call in calls) > 2
        return readers[0] if type(readers[0].layer) is kind and not is_shared else None

    for start in calls:
        if not ends_in_linear_map(start.layer) or len(start.outputs[0].shape) != 3:
            continue
        flatten = only_reader(start, keras.layers.Flatten)
        join = only_reader(flatten, keras.layers.Concatenate)
        dense = only_reader(join or flatten, keras.layers.Dense)
        if flatten and dense and (join is None or join.layer.axis in (1, -1)):
            parts = [t for t in join.inputs if t is not None] if join else flatten.outputs
            position = [part is flatten.outputs[0] for part in parts].index(True)
            widths = [part.shape[1] for part in parts]
            return _Chain(start.layer, join and join.layer, dense.layer, position, widths)
    raise ValueError(
        "`fuse` needs an embedding that ends in a linear map with no activation (L, Q-L, T-L or "
        "PL) and feeds only `Flatten` and then `Dense`, as in an MLP or a ResNet. "
        f"Received: {model.name!r}, which has none"
    )


def _fused_dense(chain: _Chain, x: Tensor, parts: list[Tensor]) -> Tensor:
    dense, policy = chain.dense, chain.dense.dtype_policy
    kernel, *bias = dense.get_weights()
    kernels = np.split(kernel, np.cumsum(chain.widths)[:-1])
    folded = fold(
        chain.embedding,
        kernels[chain.position],
        bias[0] if bias else np.zeros(dense.units),
        name=f"{dense.name}_folded",
        dtype=policy,
    )
    terms = [folded(x)]
    for index, part in enumerate(parts):
        if index != chain.position:
            name = f"{dense.name}_part_{index}"
            other = keras.layers.Dense(dense.units, use_bias=False, dtype=policy, name=name)
            terms.append(other(part))
            other.set_weights([kernels[index]])
    if len(terms) > 1:
        terms = [keras.layers.Add(dtype=policy, name=f"{dense.name}_sum")(terms)]
    return keras.layers.Activation(dense.activation, dtype=policy, name=dense.name)(terms[0])
