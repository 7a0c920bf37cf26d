"""No embedding, for some features among others that have one."""

from keras import ops

from keras_numembed.layers.base.layer import FeatureLayer, Tensor, register


@register
class PlainValue(FeatureLayer):
    """Gives each value as a vector of length 1.

    Shapes:
        (..., features) to (..., features, 1).
    """

    width = 1
    _keeps_order = True

    def _build_features(self, num_features: int) -> None:
        pass

    def _transform(self, x: Tensor) -> Tensor:
        return ops.expand_dims(x, -1)
