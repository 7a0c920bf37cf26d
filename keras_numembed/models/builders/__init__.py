"""Each backbone's builder, by the name that searches and estimators use."""

from collections.abc import Callable

import keras

from keras_numembed.models.builders.mlp import build_mlp
from keras_numembed.models.builders.resnet import build_resnet
from keras_numembed.models.builders.tabm import build_tabm
from keras_numembed.models.builders.transformer import build_transformer

BUILDERS: dict[str, Callable[..., keras.Model]] = {
    "mlp": build_mlp,
    "resnet": build_resnet,
    "transformer": build_transformer,
    "tabm": build_tabm,
}
