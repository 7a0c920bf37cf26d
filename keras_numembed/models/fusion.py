"""Rewriting a model's graph so that an embedding's linear map costs nothing."""

from typing import Any, NamedTuple

import keras
import numpy as np

from keras_numembed.internals import sublayers
from keras_numembed.layers.base.layer import Tensor, to_float64
from keras_numembed.models.folding import dense_term, fold, pieces_of
from keras_numembed.models.inputs import symbolic_inputs
from keras_numembed.models.table_model import with_other_graph
from keras_numembed.tabular.backbones.feature_dropout import FeatureDropout
from keras_numembed.tabular.backbones.member_scaling import MemberScaling
from keras_numembed.tabular.backbones.monotone_dense import MonotoneDense
from keras_numembed.tabular.statistics.relevance import RelevanceScaling


class _Call(NamedTuple):
    layer: Any
    inputs: list[Tensor]
    outputs: list[Tensor]


class _Chain(NamedTuple):
    """An embedding, its `Flatten`, any `Concatenate` and TabM's members, and a dense layer."""

    embedding: Any
    join: keras.layers.Concatenate | None
    relevance: Any
    members: Any
    dense: Any
    position: int  # Of the embedding among the concatenated parts.
    widths: list[int]


def fuse(model: keras.Model) -> keras.Model:
    """Returns an equal model with an embedding's closing linear map folded into the next layer.

    The map is multiplied into the kernel of the dense layer that reads the flattened embedding.
    That gives MLP-L the size and cost of a plain MLP. With `allow_missing`, the result also
    holds one fixed vector a feature. For the other kinds it saves work only if the linear map
    widens its input, and in TabM, whose members each get a kernel, it seldom does.

    Args:
        model: A Sequential or functional model in which L, Q-L, T-L, PL, or one of their layers
            with no activation, feeds `Flatten` and then `Dense`. Of an embedding with several
            parts, those that end so are folded. The model is left unchanged.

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

    fused = _replay(copy, call)
    return with_other_graph(model, fused.input, fused.output, fused.name)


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

    def only_reader(source: _Call | None, *kinds: type) -> _Call | None:
        tensor = source and source.outputs[0]
        readers = [call for call in calls for used in call.inputs if used is tensor]
        if source is None or len(readers) != 1 or any(tensor is output for output in outputs):
            return None
        layer = readers[0].layer
        is_shared = sum(call.layer in (source.layer, layer) for call in calls) > 2
        return readers[0] if type(layer) in kinds and not is_shared else None

    for start in calls:
        rank = len(start.outputs[0].shape)
        is_flat = rank == 2 and getattr(start.layer, "flatten", False)
        if not (rank == 3 or is_flat) or not pieces_of(start.layer):
            continue
        flatten = start if is_flat else only_reader(start, keras.layers.Flatten)
        join = only_reader(flatten, keras.layers.Concatenate)
        relevance = only_reader(join, RelevanceScaling)
        members = only_reader(relevance or join or flatten, MemberScaling)
        last = only_reader(members, FeatureDropout) or members or relevance or join or flatten
        dense = only_reader(last, keras.layers.Dense, MonotoneDense)
        if flatten and dense and (join is None or join.layer.axis in (1, -1)):
            parts = [t for t in join.inputs if t is not None] if join else flatten.outputs
            position = [part is flatten.outputs[0] for part in parts].index(True)
            widths = [part.shape[1] for part in parts]
            joined, weighing, scaling = (call and call.layer for call in (join, relevance, members))
            return _Chain(start.layer, joined, weighing, scaling, dense.layer, position, widths)
    raise ValueError(
        "`fuse` needs an embedding that ends in a linear map with no activation (L, Q-L, T-L or "
        "PL) and feeds only `Flatten` and then `Dense`, as in an MLP or a ResNet. "
        f"Received: {model.name!r}, which has none"
    )


def _fused_dense(chain: _Chain, x: Tensor, parts: list[Tensor]) -> Tensor:
    dense, policy = chain.dense, chain.dense.dtype_policy
    kernel = to_float64(
        dense.effective_kernel if isinstance(dense, MonotoneDense) else dense.kernel
    )
    bias = np.zeros(dense.units) if dense.bias is None else to_float64(dense.bias)
    if chain.relevance:
        kernel = to_float64(chain.relevance.factors)[:, None] * kernel
    if chain.members:  # Side by side: (inputs, members * units).
        factors = to_float64(chain.members.factors)
        kernel = (factors.T[:, :, None] * kernel[:, None]).reshape(len(kernel), -1)
        bias = np.tile(bias, len(factors))
    kernels = np.split(kernel, np.cumsum(chain.widths)[:-1])
    options = {"name": f"{dense.name}_folded", "dtype": policy}
    terms = fold(chain.embedding, x, kernels[chain.position], bias, **options)
    for index, part in enumerate(parts):
        if index != chain.position:
            name = f"{dense.name}_part_{index}"
            terms.append(dense_term(part, kernels[index], None, name=name, dtype=policy))
    x = keras.layers.Add(dtype=policy, name=f"{dense.name}_sum")(terms) if terms[1:] else terms[0]
    if chain.members:
        x = keras.layers.Reshape((len(factors), dense.units), dtype=policy)(x)
    if not isinstance(dense, MonotoneDense):
        return keras.layers.Activation(dense.activation, dtype=policy, name=dense.name)(x)
    for layer in dense.activation_layers():
        x = layer(x)
    return x
