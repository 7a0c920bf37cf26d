"""Training one pack after another, through one compiled step."""

import random
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import keras

from keras_numembed.backends import copy_to_numpy
from keras_numembed.models import adaptation
from keras_numembed.models.batches import Batches
from keras_numembed.models.builders.pack import resized
from keras_numembed.models.prediction import run_graph
from keras_numembed.training import calibration
from keras_numembed.training.callbacks import EarlyStopping, Logs
from keras_numembed.training.compiling import compile_model
from keras_numembed.training.fitting import CheckedRows, adapt_model
from keras_numembed.training.loop import build_before_fit, run_epochs
from keras_numembed.training.pack import slices
from keras_numembed.training.pack.judge import Judge, Predictions
from keras_numembed.training.pack.members import Member, initial_weights
from keras_numembed.training.pack.optimizer import PackedMuon
from keras_numembed.training.refitting import adapt_to_all_rows, epochs_for_more_rows
from keras_numembed.training.settings import Settings
from keras_numembed.training.splitting import Split


class Snapshot(NamedTuple):
    """One member at the end of an epoch. If it has diverged, its loss is infinite."""

    member: Member
    epoch: int
    loss: float
    predictions: Predictions
    weights: slices.Weights


class Result(NamedTuple):
    """What is kept of one member."""

    best: Snapshot
    last: Snapshot


class PackTrainer:
    """Trains `size` members at a time. Each pack gets the same batches and random numbers.

    Args:
        split: The rows, read for an untrained pack of one. That model is adapted here.
        settings: How to train. The members bring their own rates and decays.
        size: The number of members.
    """

    def __init__(self, split: Split, settings: Settings, size: int) -> None:
        self.split, self.size = split, size
        self.single = split.training.encoder.model
        self.rows = plan, training, validation, factors = prepare_single(split, settings)
        assert validation is not None
        self.untrained = self.single.get_weights()
        self.judge = Judge(plan, validation.rows, plan.losses(training.rows), settings.loss_weights)
        self.batches = training.training_batches(plan, settings, factors)
        self.seed = random.getrandbits(31)

        self.model = resized(self.single, size)
        slices.set_members(self.model, [self.untrained] * size)
        own_plan = plan.with_layers_of(self.model)
        adaptation.adapt_layers(self.model, [], training.rows, own_plan.outputs)
        self.model.get_layer("pack").seed_generator.state.assign([self.seed, 0])
        self._blends = [output.members for output in own_plan.outputs]
        for blend in self._blends:
            blend.are_separate = True
        self._each_member = keras.Model(self.model.input, [one.input for one in self._blends])

        pairs = zip(self.model.trainable_weights, self.single.trainable_weights, strict=True)
        owners = [slices.owners(own.shape, single.shape) for own, single in pairs]
        self.optimizer = PackedMuon(len(self.batches) * settings.max_epochs, size, owners)
        self.settings = replace(settings, optimizer=self.optimizer)
        compile_model(self.model, own_plan, training.rows, self.settings, len(self.batches))
        build_before_fit(self.model, self.batches.first)
        state = [*self.model.non_trainable_variables, *self.optimizer.variables]
        self._start = [(variable, copy_to_numpy(variable)) for variable in state]

    def run(
        self, members: Sequence[Member], callbacks: Sequence[keras.callbacks.Callback] = ()
    ) -> list[Result]:
        """Trains up to `size` members, until the best of them has stopped improving.

        The callbacks get that member's `val_loss`, and no other score.
        """
        results: dict[int, Result] = {}

        def validate(epoch: int, logs: Logs) -> None:
            for place, last in enumerate(self._take_snapshots(members, epoch)):
                best = results[place].best if results.get(place) else last
                results[place] = Result(last if last.loss < best.loss else best, last)
            logs.clear()  # Any member that diverges spoils the whole pack's scores.
            logs["val_loss"] = min(one.last.loss for one in results.values())

        validation = keras.callbacks.LambdaCallback(on_epoch_end=validate)
        stopping = EarlyStopping("val_loss", "min", self.settings.patience)
        epochs = self.settings.max_epochs
        self._train(members, self.batches, epochs, stopping, [validation, *callbacks])
        return list(results.values())

    def refit(self, ensemble: keras.Model, snapshots: Sequence[tuple[Member, int]]) -> None:
        """Trains an ensemble's members again on all rows, each for as many epochs as it had.

        The ensemble keeps its calibration. The trainer cannot validate any more afterwards.
        The members need not end at Muon's average: their mean has as little noise.
        """
        plan, growth = self.rows.plan, self.split.growth
        wanted = [
            (member, epochs_for_more_rows(plan, self.settings, epochs, growth))
            for member, epochs in snapshots
        ]
        own_plan, found = plan.with_layers_of(ensemble), dict[int, slices.Weights]()
        calibrated = calibration.Calibration(ensemble, own_plan, self.rows.training.rows)
        batches = self._start_from_all_rows()
        while missing := [pair for place, pair in enumerate(wanted) if place not in found]:
            members = list({member.seed: member for member, _ in missing}.values())
            found |= self._repeat(members[: self.size], wanted, batches)
        finite = [found[i] for i in sorted(found) if slices.are_finite(found[i], self.single)]
        if not finite:
            raise FloatingPointError("The refit on all rows diverged. Lower `learning_rate`.")
        slices.set_members(ensemble, [finite[i % len(finite)] for i in range(len(wanted))])
        calibrated.restore()

    def _start_from_all_rows(self) -> Batches:
        assert self.split.whole is not None
        plan = self.rows.plan
        self.single.set_weights(self.untrained)
        layers = adaptation.layers_to_adapt(self.single, only_unadapted=False)
        batches = adapt_to_all_rows(self.split.whole.checked(plan), plan, self.settings, layers)
        self.untrained = self.single.get_weights()
        return batches

    def _repeat(
        self, members: list[Member], wanted: Sequence[tuple[Member, int]], batches: Batches
    ) -> dict[int, slices.Weights]:
        """Returns the weights at the wanted epochs, by their places, for these members."""
        found = {}

        def take_weights(epoch: int, logs: Logs) -> None:
            logs.clear()
            logs["members"], weights = len(members), self.model.get_weights()
            for place, (member, epochs) in enumerate(wanted):
                if member in members and epochs == epoch + 1:
                    found[place] = slices.take_member(weights, self.single, members.index(member))

        taking = keras.callbacks.LambdaCallback(on_epoch_end=take_weights)
        most = max(epochs for member, epochs in wanted if member in members)
        self._train(members, batches, most, EarlyStopping("members", "last", None), [taking])
        return found

    def _train(
        self,
        members: Sequence[Member],
        batches: Batches,
        epochs: int,
        stopping: EarlyStopping,
        callbacks: Sequence[keras.callbacks.Callback],
    ) -> None:
        members = [members[place % len(members)] for place in range(self.size)]
        for variable, value in self._start:
            variable.assign(value)
        starts = [initial_weights(one, self.single, self.untrained) for one in members]
        slices.set_members(self.model, starts)
        self.optimizer.set_members(
            [one.settings["learning_rate"] for one in members],
            [one.settings["weight_decay"] for one in members],
        )
        verbose = self.settings.verbose
        run_epochs(self.model, batches, None, stopping, callbacks, range(epochs), verbose)

    def _take_snapshots(self, members: Sequence[Member], epoch: int) -> list[Snapshot]:
        outputs = keras.tree.flatten(run_graph(self._each_member, self.judge.rows))
        outputs = [
            keras.ops.convert_to_numpy(blend.bound(values)).swapaxes(0, 1)
            for blend, values in zip(self._blends, outputs, strict=True)
        ]
        losses, weights = self.judge.losses(outputs).tolist(), self.model.get_weights()
        return [
            Snapshot(
                member,
                epoch,
                losses[place],
                [values[place].copy() for values in outputs],
                slices.take_member(weights, self.single, place),
            )
            for place, member in enumerate(members)
        ]


def prepare_single(split: Split, settings: Settings) -> CheckedRows:
    """Checks the rows and the settings, and adapts the pack of one that they were read for."""
    if split.validation is None:
        raise ValueError(
            "A pack needs validation rows, which choose among its members. Give some, or leave "
            "`validation_fraction` as it is, with a table in memory that has rows to spare."
        )
    rows = CheckedRows.of(split, settings)
    adapt_model(rows, split.whole, ())
    calibration.bound_members(rows.plan, rows.training.rows)
    return rows
