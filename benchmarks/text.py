"""Tables with free text: the default estimator beside CatBoost with TF-IDF, and the cost of text.

    python -m benchmarks.text [--only accuracy scale]

It needs the tables with text in the data folder's everyday.json, and Linux.
"""

import json
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

import keras_numembed as kne
from benchmarks import all_rows, peers
from benchmarks.peak_memory import extra_memory
from benchmarks.runs import make_parser, run_once

TABLES, SEEDS = ["food_reviews", "job_titles", "tate"], range(3)


def accuracy(folder: Path, table: str, method: str, seed: int) -> dict[str, float]:
    """Ours gets the table as it is. CatBoost gets each text as a category and 30 components."""
    data = all_rows.load(folder, table)
    splits = [list(data.rows(name)) for name in ("train", "val", "test")]
    texts = json.loads((folder / "everyday.json").read_bytes())[table]["text"]
    for name in texts if method == "CatBoost" else ():
        tf_idf = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 4))
        pipeline = make_pipeline(tf_idf, TruncatedSVD(30, random_state=seed))
        pipeline.fit(splits[0][0][name].fillna(""))
        for split in splits:
            x = split[0].astype({name: "category"})
            parts = pd.DataFrame(pipeline.transform(split[0][name].fillna("")), x.index)
            split[0] = x.join(parts.add_prefix(name))
    model = peers.fit(method, data.task, splits[0], splits[1], seed)
    test = peers.score(method, data.task, model, *splits[2])
    return {"validation": peers.score(method, data.task, model, *splits[1]), "score": test}


def scale(folder: Path, rows: int) -> dict[str, float]:
    """Infers and transforms distinct reviews, each made of the halves of two real ones."""
    x, y = all_rows.load(folder, "food_reviews").rows("train")
    halves = [(text[: len(text) // 2], text[len(text) // 2 :]) for text in x.review]
    first, second = np.random.default_rng(0).integers(len(x), size=(2, rows))
    table = {"review": [halves[a][0] + halves[b][1] for a, b in zip(first, second, strict=True)]}
    record = {}

    def work() -> None:
        start = time.perf_counter()
        schema = kne.Schema.infer(table, y.to_numpy()[first])
        record["infer_seconds"] = round((middle := time.perf_counter()) - start, 1)
        schema.transform(table)
        record["transform_seconds"] = round(time.perf_counter() - middle, 1)
        record["schema_megabytes"] = round(len(json.dumps(schema.get_config())) / 1e6, 2)

    return {"megabytes": round(extra_memory(work)), **record}


def main(argv: list[str] | None = None) -> None:
    parser = make_parser(__doc__, "text")
    parser.add_argument(
        "--only", nargs="+", choices=["accuracy", "scale"], default=["accuracy", "scale"]
    )
    arguments = parser.parse_args(argv)
    for table in TABLES if "accuracy" in arguments.only else ():
        for method in ("ours", "CatBoost"):
            for seed in SEEDS:
                key = {"table": table, "method": method, "seed": seed}
                run_once(arguments.output, key, accuracy, arguments.data, *key.values())
    for rows in (50_000, 500_000) if "scale" in arguments.only else ():
        run_once(arguments.output, {"rows": rows}, scale, arguments.data, rows)


if __name__ == "__main__":
    main()
