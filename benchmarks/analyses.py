"""Two of the paper's analyses: the number of bins, and training without normalisation.

    python -m benchmarks.analyses [--only bins | normalization] [--seeds 1]

Each run is stored as it ends, and a stored run is not repeated.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np

import keras_numembed as kne
from benchmarks import paper
from benchmarks.records import (
    RESULTS,
    append_record,
    environment,
    is_stored,
    markdown_table,
    read_records,
)

Setting = tuple[str, str, dict[str, Any], bool]  # Label, model, hyperparameters, normalised.


def bin_settings() -> Iterator[Setting]:
    """Appendix D.1: an untuned MLP on the synthetic task, with ever more quantile bins."""
    yield "no bins", "MLP", {}, True
    for count in (2, 4, 8, 16, 32, 64):
        yield f"{count} bins", "MLP-Q", {"num_bins": count}, True


def normalization_settings() -> Iterator[Setting]:
    """Table 9: california's tuned models on raw features. `reproduce` gives the normalised runs."""
    for model in ("MLP", "MLP-T"):
        options = paper.read_configs()["california", model]["hyperparameters"]
        yield "raw features", model, options, False


ANALYSES = {
    "bins": ("synthetic", bin_settings),
    "normalization": ("california", normalization_settings),
}


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=list(ANALYSES))
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--output", type=Path, default=RESULTS / "analyses.jsonl")
    arguments = parser.parse_args(argv)
    rows = []
    for name in [arguments.only] if arguments.only else ANALYSES:
        table, settings = ANALYSES[name]
        for label, model, options, normalize in settings():
            setting = {"table": table, "model": model, "setting": label}
            for seed in range(arguments.seeds):
                if is_stored(arguments.output, {**setting, "seed": seed}):
                    continue
                data = paper.prepare(kne.datasets.load(table), seed, normalize)
                _, predictions, epochs = paper.fit_and_predict(model, options, data, seed)
                score = paper.score(data.task, data.test[1], predictions)
                record = {**setting, "seed": seed, "score": score, "epochs": epochs}
                append_record(arguments.output, record | environment())
                keras.utils.clear_session()
            records = read_records(arguments.output)
            scores = [r["score"] for r in records if setting.items() <= r.items()]
            rows.append([*setting.values(), len(scores), f"{np.mean(scores):.4f}"])
    print(markdown_table(["table", "model", "setting", "runs", "test RMSE"], rows))


if __name__ == "__main__":
    main()
