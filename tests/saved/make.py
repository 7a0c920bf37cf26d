"""Writes this release's saved files, which every later release must open.

    python -m tests.saved.make

Run it once, when releasing a version that stores something new. Never rewrite an older folder.
"""

import contextlib
import pickle
from pathlib import Path

import keras
import keras_tuner
import numpy as np
import pandas as pd

import keras_numembed as kne
from keras_numembed.tabular.features.joined_embedding import JoinedEmbedding
from tests.helpers import table, values
from tests.layers.cases import CASES

HERE = Path(__file__).parent
X, Y = table(64)
INPUTS = {"numerical": X, "categorical": (np.arange(64) % 3).astype("int32")[:, None]}
FRAME = pd.DataFrame(
    {
        "size": np.where(np.arange(64) % 5, X[:, 0], np.nan),
        "city": np.array(["Oslo", "Lima", None], object)[np.arange(64) % 3],
        "when": pd.date_range("2024-01-01", periods=64),
    }
)
WIDE_FRAME = pd.concat([FRAME.assign(other=X[:, 1])] * 2).assign(
    street=[f"s{n % 40}" for n in range(128)]
)
CROSSED_FRAME = pd.DataFrame(
    {
        "size": np.resize(X[:, 0], 600),
        "shop": [f"shop {n % 17}" for n in range(600)],
        "item": [f"item {n % 16}" for n in range(600)],
    }
)
CROSSED_Y = np.resize(Y, 272)[np.arange(600) % 272]  # It depends on the pair of levels.
WRITTEN_FRAME = pd.DataFrame(
    {
        "Unnamed: 0": range(64),
        "price": [f"{1000 + 99 * value:,.2f} €".translate({44: ".", 46: ","}) for value in X[:, 1]],
        "day": FRAME.when.dt.strftime("%d.%m.%y"),
        "note": [
            f"{a} {b} tea"
            for a in ["hot", "cold", "iced", "old", "new", "red", "mint", "good"]
            for b in ["cup", "pot", "jar", "bag", "box", "can", "tin", "mug"]
        ],
    }
)
MANY_NUMBERS = np.random.default_rng(0).normal(size=(64, 50))
SEARCH = {"validation_data": (X, Y), "epochs": 1, "verbose": 0}
TARGETS = {"regression": Y, "binary": (Y > 0.5).astype("int32")}
ESTIMATOR = {"max_steps": 4, "random_state": 0, "verbose": 0}
ESTIMATOR["backbone_options"] = {"num_members": 2, "num_blocks": 1, "block_dim": 4}


def small_embedding(kind="Q-L"):
    return kne.NumericalEmbedding(kind, embedding_dim=2, num_bins=4)


def build_for_weights():
    return kne.build_mlp(3, embedding=small_embedding("T-LR"), hidden_dims=[4])


def make_tuner(folder, max_trials, task="regression", name="search"):
    hp = keras_tuner.HyperParameters()
    for key, value in {"num_layers": 1, "hidden_dim": 4, "embedding_dim": 2}.items():
        hp.Fixed(key, value)
    hypermodel = kne.tuning.NumEmbedHyperModel(
        3, task=task, embedding=["T-LR", "PLR"], normalization=None
    )
    options = {"hyperparameters": hp, "seed": 0, "directory": folder, "project_name": name}
    return kne.tuning.TPETuner(hypermodel, max_trials=max_trials, **options)


def build_with_every_layer():
    common = {"cardinalities": [3], "normalization": None}
    sizes = {"num_blocks": 1, "num_heads": 1, "ffn_dim": 2}
    joined = JoinedEmbedding([small_embedding(), kne.LinearEmbedding(2)], scales=[0.5, 1])
    members = [
        kne.build_transformer(3, **common, embedding=small_embedding(), **sizes),
        kne.build_tabm(3, **common, embedding=joined, variant="full", num_members=2, block_dim=2),
        kne.build_resnet(3, **common, embedding="L", num_blocks=1, block_dim=2, hidden_dim=2),
    ]
    for member in members:
        kne.adapt(member, INPUTS, Y)
    inputs = members[0].input
    parts = [kne.ensemble([*members[:2], kne.fuse(members[2])])(inputs)]
    for name, (kind, options) in CASES.items():
        x = parts[1] if kind is kne.NLinear else inputs["numerical"]
        x = keras.layers.Reshape((3, -1))(x) if kind is kne.NLinear else x
        parts.append(keras.layers.Flatten()(kind(**options, name=name)(x)))
    model = keras.Model(inputs, keras.layers.concatenate(parts))
    model.get_layer("target").adapt(X)
    for layer in model.layers:
        if hasattr(layer, "adapt") and not layer.is_adapted:
            layer.adapt(X, Y)
    return model


def build_for_a_table():
    """Returns a trained model with a schema, two outputs and the layers that those bring."""
    y = {
        "amount": np.tile(Y, 2) + np.float64(1e9),
        "kind": np.where(np.tile(Y, 2) > 0, "yes", "no"),
    }
    schema = kne.Schema.infer(WIDE_FRAME, y)
    recipe = kne.Recipe(
        max_steps=2, backbone_options=ESTIMATOR["backbone_options"], embedding={"size": None}
    )
    model = recipe.build(schema, loss={"amount": "quantile"}, monotonic_cst={"when": 1})
    recipe.train(model, WIDE_FRAME, y, verbose=0)
    return model


def predict_table(model):
    found = model.predict_quantiles(WIDE_FRAME, [0.2, 0.7])
    return np.hstack([found["amount"] - 1e9, found["kind"]])


class Interrupt(keras.callbacks.Callback):
    """Stops a search in its second trial, as Ctrl-C would."""

    trials = 0

    def on_epoch_end(self, epoch, logs=None):
        Interrupt.trials += 1
        if Interrupt.trials % 2 == 0:
            raise KeyboardInterrupt


def store_more(folder):
    """Stores a bare layer, an estimator that was given a layer, and two half-done searches."""
    layer = small_embedding("T-LR")
    layer.adapt(X, Y)
    (folder / "layer.pickle").write_bytes(pickle.dumps(layer))
    predictions = {"layer": values(layer(X))[:4]}

    classifier = kne.NumEmbedClassifier(**ESTIMATOR, embedding=small_embedding())
    classifier.fit(FRAME, np.digitize(Y, [0, 1]) * 10).save(folder / "given_layer.kne")
    (folder / "given_layer.pickle").write_bytes(pickle.dumps(classifier))
    predictions["given_layer"] = classifier.predict_proba(FRAME)[:4]

    for task, y in TARGETS.items():
        tuner = make_tuner(folder, 3, task, f"half_{task}")
        with contextlib.suppress(KeyboardInterrupt):
            tuner.search(X, y, **SEARCH | {"validation_data": (X, y)}, callbacks=[Interrupt()])
        predictions[f"half_{task}"] = tuner.get_best_models()[0].predict_on_batch(X)[:4]
    return predictions


def build_recipe():
    recipe = kne.Recipe(max_steps=2, backbone_options=ESTIMATOR["backbone_options"])
    return recipe, recipe.build(kne.Schema.infer(CROSSED_FRAME, CROSSED_Y))


def make_recipe_tuner(folder, max_trials, **fixed):
    hp = keras_tuner.HyperParameters()
    sizes = {"num_members": 2, "num_blocks": 1, "block_dim": 4, "steps_factor": 0.004}
    for key, value in (sizes | fixed).items():
        hp.Fixed(key, value)
    schema = kne.Schema.infer(CROSSED_FRAME, CROSSED_Y)
    hypermodel = kne.tuning.NumEmbedHyperModel(schema, space="recipe")
    options = {"hyperparameters": hp, "seed": 0, "directory": folder, "project_name": "half_recipe"}
    return kne.tuning.TPETuner(hypermodel, max_trials=max_trials, **options)


def search_recipe(tuner, **options):
    rows = CROSSED_FRAME, CROSSED_Y
    tuner.search(*rows, validation_data=rows, epochs=1, verbose=0, **options)


def store_recipe(folder):
    """Stores a recipe with target statistics: whole, as weights, and in a half-done search."""
    recipe, model = build_recipe()
    recipe.train(model, CROSSED_FRAME, CROSSED_Y, verbose=0)
    model.save(folder / "recipe.keras")
    model.save_weights(folder / "recipe.weights.h5")
    np.savez_compressed(folder / "recipe_weights.npz", *model.get_weights())
    tuner = make_recipe_tuner(folder, 3)
    with contextlib.suppress(KeyboardInterrupt):
        search_recipe(tuner, callbacks=[Interrupt()])
    return {
        "recipe": model.predict_on_batch(CROSSED_FRAME)[:4],
        "half_recipe": tuner.get_best_models()[0].predict_on_batch(CROSSED_FRAME)[:4],
    }


def store_own_model(folder):
    """Stores a wrapped model of the public layers, compiled with `Muon`."""
    y = np.tile(Y, 2)
    schema = kne.Schema.infer(WIDE_FRAME, y)
    layers = [kne.TableFeatures(schema), kne.TabM(1, hidden_dims=[4]), kne.TargetScaling()]
    model = kne.TableModel.wrap(keras.Sequential(layers), schema)
    kne.adapt(model, WIDE_FRAME, y)
    model.compile(kne.Muon(total_steps=8), "mse")
    model.fit(WIDE_FRAME, y, verbose=0)
    model.save(folder / "wrapped.keras")
    return model.predict_on_batch(WIDE_FRAME)[:4]


def build_stack():
    """Returns a stock model with target statistics and a monotone rule, and its input."""
    schema = kne.Schema.infer(CROSSED_FRAME, CROSSED_Y)
    features = kne.TableFeatures(schema, embedding="L", monotonic_cst={"size": 1})
    layers = [features, kne.TabM(1, num_members=2, hidden_dims=[4]), kne.TargetScaling()]
    return keras.Sequential([keras.Input((3,)), *layers]), schema.transform(CROSSED_FRAME)


def store_stack(folder):
    """Stores that model in mid-training: whole, and as weights in both forms."""
    model, x = build_stack()
    kne.adapt(model, x, CROSSED_Y)
    model.compile(kne.Muon(total_steps=100), "mse")
    model.fit(x, CROSSED_Y, verbose=0)
    model.save(folder / "stack.keras")
    model.save_weights(folder / "stack.weights.h5")
    np.savez_compressed(folder / "stack_weights.npz", *model.get_weights())
    return {"stack": model.predict_on_batch(x)[:4]}


def store_wide_model(folder):
    """Stores a recipe for many numbers and a long-tailed target."""
    recipe = kne.Recipe(embedding="L", backbone_options=ESTIMATOR["backbone_options"])
    y = np.exp(6 * MANY_NUMBERS[:, 0])
    model = recipe.build(kne.Schema.infer(MANY_NUMBERS, y))
    kne.adapt(model, MANY_NUMBERS, y)
    model.save(folder / "wide.keras")
    return model.predict_on_batch(MANY_NUMBERS)[:4]


def store_decisions(folder):
    classifier = kne.NumEmbedClassifier(**ESTIMATOR, pos_label="no", threshold=0.3)
    classifier.fit(WRITTEN_FRAME, np.where(Y > 0.5, "yes", "no")).save(folder / "written.kne")
    (folder / "written_schema.pickle").write_bytes(pickle.dumps(classifier.schema_))
    classifier.export(folder / "written.onnx")
    np.savez(
        folder / "written_predictions.npz", written=classifier.predict_proba(WRITTEN_FRAME)[:4]
    )


def store_objects(folder):
    """Stores one pickle of the public classes that have no file of their own."""
    schema = kne.Schema.infer(FRAME, Y)
    features = kne.TableFeatures(schema, embedding="L")
    features.adapt(FRAME, Y)
    head = kne.TabM(1, hidden_dims=[2], num_members=2, layout=features.layout)
    outputs = values(head(features(FRAME)))
    objects = {"schema": schema, "features": features, "head": head}
    objects["recipe"] = kne.Recipe(max_steps=3)
    objects["hypermodel"] = kne.tuning.NumEmbedHyperModel(schema, embedding="L")
    (folder / "objects.pickle").write_bytes(pickle.dumps(objects))
    return {"objects": outputs[:4]}


def make_pack_tuner(folder, max_trials):
    hp = keras_tuner.HyperParameters()
    hp.Fixed("block_dim", 2)
    hypermodel = kne.tuning.NumEmbedHyperModel(kne.Schema.infer(X[:, :1], Y), space="pack")
    options = {"hyperparameters": hp, "seed": 0, "directory": folder, "project_name": "packs"}
    return kne.tuning.TPETuner(hypermodel, max_trials=max_trials, **options)


def search_packs(tuner):
    """Returns the ensemble's predictions."""
    rows = X[:, :1], Y
    tuner.search(*rows, validation_data=rows, epochs=2, steps_per_epoch=1, verbose=0)
    return kne.tuning.best_ensemble(tuner, *rows, max_size=2).predict_on_batch(rows[0])[:4]


def store_packs(folder):
    options = ESTIMATOR | {"preset": "pack", "backbone_options": {"block_dim": 2}}
    regressor = kne.NumEmbedRegressor(**options).fit(X[:, :1], Y)
    regressor.save(folder / "pack.kne")
    found = {
        "preset": regressor.predict(X[:4, :1]),
        "packs": search_packs(make_pack_tuner(folder, 2)),
    }
    np.savez(folder / "pack_predictions.npz", **found)


def main():
    folder = HERE / kne.__version__
    folder.mkdir()
    keras.utils.set_random_seed(0)
    predictions = {}
    model = build_with_every_layer()
    model.save(folder / "layers.keras")
    predictions["layers"] = model.predict_on_batch(INPUTS)[:4]

    model = build_for_weights()
    kne.adapt(model, X, Y)
    model.save_weights(folder / "model.weights.h5")
    kne.train(compiled := build_for_weights(), X, Y, epochs=1, verbose=0)
    compiled.save(folder / "trained.keras")
    predictions["weights"] = model.predict_on_batch(X)[:4]
    predictions["trained"] = compiled.predict_on_batch(X)[:4]

    classifier = kne.NumEmbedClassifier(**ESTIMATOR).fit(FRAME, np.where(Y > 0, "yes", "no"))
    classifier.save(folder / "classifier.kne")
    predictions["classifier"] = classifier.predict_proba(FRAME)[:4]
    regressor = kne.NumEmbedRegressor(**ESTIMATOR).fit(FRAME, Y)
    regressor.save(folder / "regressor.kne")
    (folder / "regressor.pickle").write_bytes(pickle.dumps(regressor))
    predictions["regressor"] = regressor.predict(FRAME)[:4]

    tuner = make_tuner(folder, max_trials=1)
    tuner.search(X, Y, **SEARCH)
    predictions["search"] = tuner.get_best_models()[0].predict_on_batch(X)[:4]
    model = build_for_a_table()
    model.save(folder / "table.keras")
    predictions["table"] = predict_table(model)[:4]
    embedding = kne.TableEmbedding(model.schema, embedding_dim=2, embedding="L")
    embedding.adapt(WIDE_FRAME)
    keras.Sequential([keras.Input((model.schema.num_features,)), embedding]).save(
        folder / "table_embedding.keras"
    )
    predictions["table_embedding"] = values(embedding(WIDE_FRAME))[:4]
    predictions["wrapped"] = store_own_model(folder)
    predictions["wide"] = store_wide_model(folder)

    np.savez(folder / "predictions.npz", **predictions)
    np.savez(folder / "more_predictions.npz", **store_more(folder))
    np.savez(folder / "recipe_predictions.npz", **store_recipe(folder))
    np.savez(folder / "stack_predictions.npz", **store_stack(folder))
    np.savez(folder / "objects_predictions.npz", **store_objects(folder))
    store_decisions(folder)
    store_packs(folder)


if __name__ == "__main__":
    main()
