"""A small table of stores, and the stack of our layers in each kind of Keras model."""

import keras
import numpy as np
import pandas as pd

import keras_numembed as kne

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame({"size": RNG.normal(size=512), "store": RNG.choice([101, 205, 307], 512)})
Y = (FRAME["size"] + (FRAME.store == 205) * 2).to_numpy("float32")
LABELS = np.where(Y > 1.2, "leaves", "stays")
SMALL = {"num_members": 4, "hidden_dims": [16, 16]}
ROWS = {"batch_size": 64, "verbose": 0}


def infer(y=Y):
    return kne.Schema.infer(FRAME, y, categorical_features=["store"])


X = infer().transform(FRAME)


def features(y=Y, **options):
    return kne.TableFeatures(infer(y), embedding="L", **options)


def head(units=1, activation=None, **options):
    return kne.TabM(units, activation=activation, **SMALL | options)


def sequential(*layers):
    return keras.Sequential([keras.Input((2,)), *layers])


class Subclassed(keras.Model):
    def __init__(self, *layers, **kwargs):
        super().__init__(**kwargs)
        self.parts = list(layers)

    def call(self, x, training=None):
        for layer in self.parts:
            x = layer(x)
        return x
