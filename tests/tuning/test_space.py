import keras
import keras_tuner
import pytest

import keras_numembed as kne
from keras_numembed.layers.kinds import KINDS
from keras_numembed.tuning import NumEmbedHyperModel, tune_embedding

BACKBONES = ["mlp", "resnet", "transformer"]


def declared(hypermodel, hp=None):
    hp = hp or keras_tuner.HyperParameters()
    return hp, hypermodel.build(hp)


def samples(hp, count):
    oracle = keras_tuner.oracles.RandomSearchOracle("loss", count, seed=1, hyperparameters=hp)
    oracle.verbose = 0
    for _ in range(count):
        trial = hp.copy()
        trial.values = oracle.populate_space("")["values"]
        yield trial


def outline(model):
    rates = [getattr(layer, "rate", getattr(layer, "dropout", None)) for layer in model.layers]
    return rates, [(weight.name, weight.shape) for weight in model.weights]


@pytest.mark.parametrize("backbone", BACKBONES)
@pytest.mark.parametrize("kind", ["PLR", "T-L"])
def test_the_defaults_give_the_builders_default_model(backbone, kind):
    _, model = declared(NumEmbedHyperModel(3, backbone=backbone, embedding=kind))
    assert outline(model) == outline(getattr(kne, f"build_{backbone}")(3, embedding=kind))


@pytest.mark.parametrize("space", ["default", "paper", "paper-large"])
@pytest.mark.parametrize(
    ("backbones", "kinds"),
    [(BACKBONES, ["L", "T-LR", "PLR", "AutoDis", "PBLD"]), (BACKBONES[:2], [None, *KINDS])],
)
def test_any_point_of_a_mixed_space_builds(space, backbones, kinds):
    hypermodel = NumEmbedHyperModel(2, backbone=backbones, embedding=kinds, space=space)
    hp, _ = declared(hypermodel)
    names = [entry.name for entry in hp.space]
    assert len(names) == len(set(names))
    for trial in samples(hp, 6):
        chosen = dict(trial.values)
        model = hypermodel.build(trial)
        assert trial.values == chosen and len(trial.space) == len(names)
        assert model.name == chosen["backbone"]
        assert ("num_bins" in chosen) == (chosen["embedding"][0] in "QT")
        for name in {"num_bins", "sigma", "min_samples_leaf"} & set(chosen):
            assert getattr(model.get_layer("embedding").stages[0], name) == chosen[name]


def test_the_papers_ranges():
    hp, _ = declared(NumEmbedHyperModel(3, embedding=["T-LR", "PLR"], space="paper"))
    found = {p.name: (p.min_value, p.max_value, p.sampling) for p in hp.space if hasattr(p, "step")}
    width = (16, 1024, "linear")
    assert found == {
        "embedding_dim": (1, 128, "linear"),
        "num_bins": (2, 256, "linear"),
        "min_samples_leaf": (1, 128, "linear"),
        "min_impurity_decrease": (1e-9, 1e-2, "log"),
        "num_frequencies": (1, 128, "linear"),
        "sigma": (0.01, 100, "log"),
        "learning_rate": (5e-5, 5e-3, "log"),
        "weight_decay": (1e-6, 1e-3, "log"),
        "num_layers": (1, 8, "linear"),
        **dict.fromkeys(["first_dim", "middle_dim", "last_dim"], width),
        "dropout": (0, 0.5, "linear"),
    }


def test_fixed_and_narrowed_values_hold_in_every_branch():
    hp = keras_tuner.HyperParameters()
    hp.Choice("embedding", ["T-LR", "PLR"])
    hp.Fixed("learning_rate", 0.25)
    hp.Fixed("weight_decay", 0.5)
    hp.Fixed("embedding_dim", 8)
    hp.Int("num_bins", 3, 5)
    hypermodel = NumEmbedHyperModel(3, backbone=BACKBONES, embedding=["AutoDis", "PLR", "T-LR"])
    declared(hypermodel, hp)
    assert not {"use_weight_decay", "temperature"} & {entry.name for entry in hp.space}
    for trial in samples(hp, 8):
        model = hypermodel.build(trial)
        assert (float(model.optimizer.learning_rate), model.optimizer.weight_decay) == (0.25, 0.5)
        embedding = model.get_layer("embedding")
        assert embedding.width == 8 and embedding.num_bins in (None, 3, 4, 5)


def test_the_embeddings_space_inside_ones_own_scopes():
    def build(hp):
        hp.Boolean("embed")
        with hp.conditional_scope("embed", [True]), hp.name_scope("numbers"):
            return tune_embedding(hp, ["Q", "PLR"], embedding_dim=4)

    hp = keras_tuner.HyperParameters()
    assert build(hp) is None
    kinds = set()
    for trial in samples(hp, 8):
        layer = build(trial)
        kinds.add(layer and layer.kind)
        assert (layer and layer.sigma) == trial.values.get("numbers/sigma")
        assert (layer and layer.num_bins) == trial.values.get("numbers/num_bins")
    assert kinds == {None, "Q", "PLR"}


def test_repeated_executions_get_their_own_seeds():
    hypermodel = NumEmbedHyperModel(3)
    hp, first = declared(hypermodel)
    models = (first, hypermodel.build(hp), hypermodel.build(hp.copy()))
    first, second, again = (model.get_layer("head").get_weights()[1][0] for model in models)
    assert first == again != second


@pytest.mark.parametrize(
    ("options", "name", "direction"),
    [
        ({}, "val_rmse", "min"),
        ({"task": "multiclass", "output_dim": 3}, "val_accuracy", "max"),
        ({"task": "binary", "metric": "loss"}, "val_loss", "min"),
        ({"metric": keras.metrics.R2Score(name="fit"), "direction": "max"}, "val_fit", "max"),
    ],
)
def test_objectives(options, name, direction):
    objective = NumEmbedHyperModel(3, **options).objective
    assert (objective.name, objective.direction) == (name, direction)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backbone": "cnn"}, "`backbone` must be one of"),
        ({"embedding": []}, "`embedding` must be one of"),
        ({"backbone": BACKBONES, "embedding": ["PLR", "Q"]}, "says which feature"),
        ({"embedding_options": {"num_bins": 8}}, r"Received: \['num_bins'\]"),
        ({"space": "huge"}, "`space`"),
        ({"metric": "luck"}, "`metric`"),
        ({"metric": "accuracy"}, "suits task=.regression"),
        ({"task": "multiclass", "output_dim": 4, "metric": "auc"}, "suits task=.multiclass"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        NumEmbedHyperModel(3, **options)


def test_names_outside_the_space_are_honoured_or_get_a_warning():
    hp = keras_tuner.HyperParameters()
    for name, value in {"residual_dropout": 0.3, "lite": True, "sigmaa": 5.0}.items():
        hp.Fixed(name, value)
    hypermodel = NumEmbedHyperModel(3, backbone="resnet", dtype_policy="mixed_float16")
    with pytest.warns(UserWarning, match=r"\['sigmaa'\] change nothing"):
        hypermodel.declare_hyperparameters(hp)
    model = hypermodel.build(hp)
    assert model.get_layer("block_1_residual_dropout").rate == 0.3
    assert model.get_layer("embedding").lite
    assert (model.dtype_policy.name, keras.config.dtype_policy().name) == (
        "mixed_float16",
        "float32",
    )


def test_given_edges_leave_no_bins_to_search():
    hp = keras_tuner.HyperParameters()
    assert tune_embedding(hp, "T-L", bin_edges=[[0, 1]]).is_adapted
    assert set(hp.values) == {"embedding", "embedding_dim"}


def test_a_metric_is_known_by_its_settings():
    first, again, other = (
        NumEmbedHyperModel(3, task="binary", metric=keras.metrics.AUC(curve=curve))._describe()
        for curve in ("ROC", "ROC", "PR")
    )
    assert first == again != other
    (f1,) = NumEmbedHyperModel(3, task="binary", metric="f1_score").score.extra_metrics()
    assert float(f1([[1.0], [0.0]], [[0.9], [0.1]])) == pytest.approx(1)
