"""Each private name that `internals.py` relies on is still where it was.

If one of these fails after an upgrade, the library has moved that name: mend `internals.py`.
"""

import inspect

import keras
import keras_tuner
import numpy as np
import pytest

from keras_numembed import internals

pytestmark = pytest.mark.every_backend

BACKEND = keras.backend.backend()


def small_model():
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
    model.compile("adam", "mse", metrics=["mae"])
    model.train_on_batch(np.ones((2, 2)), np.ones(2))
    return model


def stock_tuner(folder, kind=keras_tuner.RandomSearch):
    return kind(lambda hp: hp.Int("n", 1, 9) and small_model(), "loss", 2, directory=folder)


def assert_has(owner, names):
    moved = [name for name in names.split() if not hasattr(owner, name)]
    assert not moved, f"{type(owner).__name__} no longer has {moved}: mend internals.py"


def test_graphs_layers_and_masks():
    inputs, dense = keras.Input((2,)), keras.layers.Dense(2)
    hidden = dense(inputs)
    assert internals.source_of(hidden) == (dense, [inputs], 0)
    for link in ("sigmoid", "softmax"):
        source = internals.source_of(getattr(keras.ops, link)(hidden))
        assert internals.link_of_operation(source.operation) == link
    wrapper = keras.layers.TimeDistributed(dense)
    assert internals.sublayers(wrapper) == [wrapper, dense]
    assert internals.mask_of(keras.layers.Masking()(np.ones((1, 2, 2)))).shape == (1, 2)


def test_a_stock_layer_is_watched_and_then_itself_again():
    layer = keras.layers.Normalization(mean=1.0, variance=1.0)
    with internals.watching_stock_layers([layer], lambda layer, x: x * 7):
        assert float(layer(np.ones((1, 1)))[0, 0]) == 7
    assert float(layer(np.ones((1, 1)))[0, 0]) == 0


def test_models_optimizers_and_metrics():
    model = small_model()
    assert internals.compile_arguments(model)["metrics"] == ["mae"]
    assert "_use_cached_eval_dataset" in inspect.getsource(inspect.unwrap(keras.Model.fit))
    optimizer = keras.optimizers.Adam(use_ema=True)
    optimizer.build(model.trainable_variables)
    assert_has(optimizer, "_trainable_variables _get_variable_index _momentums _velocities")
    assert_has(optimizer, "_backend_update_step _model_variables_moving_average")
    if BACKEND == "tensorflow":
        assert_has(optimizer, "_distribution_strategy")
    if BACKEND == "jax":
        assert_has(model, "_jax_state_synced")
        assert_has(model.weights[0], "_value")
    metric = keras.metrics.AUC(from_logits=True)
    assert internals.direction_of_metric(metric) == "up" and internals.takes_logits(metric)


@pytest.mark.skipif(BACKEND != "tensorflow", reason="nothing in it depends on the backend")
def test_keras_tuner(tmp_path):
    tuner = stock_tuner(tmp_path / "random")
    assert_has(tuner, "_populate_initial_space _is_worker _get_checkpoint_fname")
    assert_has(
        tuner.oracle, "_get_trial_dir _get_oracle_fname _save_trial _retry_queue _seed_state"
    )
    assert_has(tuner.oracle, "_duplicate _record_values _tried_so_far _id_to_hash")
    assert_has(keras_tuner.HyperParameters(), "_get_name _conditions")
    assert_has(stock_tuner(tmp_path / "band", keras_tuner.Hyperband).oracle, "_brackets")
    assert_has(internals.tuner_parts()[0], "_save_model")
