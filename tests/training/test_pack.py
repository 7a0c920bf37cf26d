"""A pack's members are separate networks, and packs share one compiled step."""

import gc

import keras
import numpy as np
import pandas as pd
import pytest

import keras_numembed as kne
from keras_numembed.models.builders.pack import build_pack
from keras_numembed.tabular.backbones.packed_mlp import PackedMLP
from keras_numembed.training.pack import choosing, limits, slices
from keras_numembed.training.pack.members import Member, draw_members, spans_around
from keras_numembed.training.pack.trainer import PackTrainer
from keras_numembed.training.recipe import read_split
from keras_numembed.training.settings import Settings
from tests.helpers import table

SPANS = spans_around(0.012, 0.6)
SETTINGS = Settings(batch_size=64, steps_per_epoch=3, epochs=2, label_smoothing=0.02, verbose=0)


def rows_with_every_part():
    """Numbers with gaps, few and many categories, and a noisy class."""
    rng, (x, y) = np.random.default_rng(0), table(900)
    frame = pd.DataFrame(np.where(rng.random(x.shape) < 0.05, np.nan, x)).add_prefix("x")
    frame["plan"] = rng.choice(["a", "b", "c"], 900)
    frame["town"] = [f"town {number}" for number in rng.integers(40, size=900)]
    return frame, y + rng.normal(size=900) > 0.5


def make_trainer(size, x, y, settings=SETTINGS, block_dim=16):
    keras.utils.set_random_seed(0)
    single = build_pack(kne.Schema.infer(x, y), 1, block_dim=block_dim)
    return PackTrainer(read_split(single, x, y, {}, validation_split=0.2), settings, size)


def draw(count, seed=0):
    return draw_members(SPANS, count, [], np.random.default_rng(seed))


@pytest.mark.every_backend
def test_a_member_ends_as_it_would_alone_even_beside_a_diverging_one():
    x, y = rows_with_every_part()
    members = draw(3)
    wild = Member({**members[0].settings, "learning_rate": 1e30}, seed=0)
    pack, alone = make_trainer(4, x, y), make_trainer(1, x, y)
    assert pack.model.get_layer("pack").strength > 0
    assert {"category_vectors", "target_embedding"} <= {layer.name for layer in pack.model.layers}

    diverged, *results = pack.run([wild, *members])
    assert diverged.last.loss == np.inf
    for member, result in zip(members, results, strict=True):
        (expected,) = alone.run([member])
        assert result.last.loss == pytest.approx(expected.last.loss, rel=1e-4)
        for found, wanted in zip(result.last.weights, expected.last.weights, strict=True):
            # Adam's first steps go by a gradient's sign, which rounding decides where it is 0.
            assert np.mean(~np.isclose(found, wanted, atol=2e-4, equal_nan=True)) < 0.01
    assert len({result.last.loss for result in results}) == 3


@pytest.mark.every_backend
def test_ten_packs_are_traced_once_and_keep_no_more_arrays(monkeypatch):
    trainer, traced = make_trainer(2, *table(200)), []
    trainer.run(draw(2))
    run = PackedMLP._run
    monkeypatch.setattr(PackedMLP, "_run", lambda *a: traced.append(1) or run(*a))
    counts, tensor = [], type(keras.ops.ones(1))
    for seed in range(1, 10):
        trainer.run(draw(2, seed))
        if seed in (2, 9):
            gc.collect()
            counts.append(sum(issubclass(type(one), tensor) for one in gc.get_objects()))
    assert not traced or keras.backend.backend() == "torch"
    assert counts[1] <= counts[0]


def test_each_setting_changes_only_its_own_member():
    trainer, (first, second) = make_trainer(2, *rows_with_every_part()), draw(2)
    first = first._replace(settings={name: span.default for name, span in SPANS.items()})
    before = [one.last.loss for one in trainer.run([first, second])]
    for name, span in SPANS.items():
        changed = first._replace(settings={**first.settings, name: span.low})
        after = [one.last.loss for one in trainer.run([changed, second])]
        assert after[0] != before[0] and after[1] == before[1], name


def test_a_shallow_member_is_an_mlp_of_its_first_blocks():
    layer, x = PackedMLP(4, feature_widths=[3]), np.random.default_rng(0).normal(size=(5, 2, 3))
    layer.build(x.shape)
    layer.settings["num_blocks"].assign([1.0, 3.0])
    found = keras.ops.convert_to_numpy(layer(x))
    for member, depth in enumerate((1, 3)):
        expected = x[:, member]
        for kernel, bias in (block.get_weights() for block in layer.blocks[:depth]):
            expected = np.maximum(expected @ kernel[member] + bias[member], 0)
        np.testing.assert_allclose(found[:, member], expected, atol=1e-6)


def test_a_snapshot_predicts_as_its_slice_of_the_pack_did():
    trainer = make_trainer(3, *rows_with_every_part())
    for result in trainer.run(draw(3)):
        slices.set_members(trainer.single, [result.best.weights])
        (alone,) = trainer.judge.predict(trainer.single)
        np.testing.assert_allclose(alone, result.best.predictions[0], atol=1e-5)


def test_the_choice_finds_snapshots_whose_errors_cancel():
    x, y = table(200)
    judge = make_trainer(1, x, y).judge
    truth, noise = judge.rows.y[0], np.random.default_rng(0).normal(size=(40, 1))
    snapshots = [[np.float32(truth + error)] for error in (noise, noise * 1.1, np.nan, -noise * 2)]
    assert sorted(choosing.choose(snapshots, 2, judge, 3)) == [0, 0, 3]
    assert choosing.share_of_pack([np.float32(truth)], snapshots[0], judge) == 0
    assert choosing.share_of_pack(snapshots[0], [np.float32(truth)], judge) > 0.75


def test_the_size_follows_the_device_the_time_and_the_width(monkeypatch):
    def count(features, seconds=np.inf):
        x, y = table(100, features)
        settings = Settings(batch_size=512, steps_per_epoch=256, epochs=12)
        return limits.count_members(build_pack(kne.Schema.infer(x, y), 1), settings, seconds)

    monkeypatch.setattr(limits, "has_accelerator", lambda: False)
    assert (count(8), count(8, seconds=1)) == (16, 4)
    monkeypatch.setattr(limits, "has_accelerator", lambda: True)
    assert count(8, seconds=1) == 64
    assert 1 <= count(3000) < 16
