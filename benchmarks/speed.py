"""Times the bin finders and `PiecewiseLinearEmbedding` beside `rtdl_num_embeddings`.

    python -m benchmarks.speed [--only bins | layer] [--quick]

Both sides alternate in one process, with every core, and the medians are reported. Run it on an
otherwise idle machine.
"""

import argparse
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import rtdl_num_embeddings as peer
import torch

import keras_numembed as kne
from benchmarks.records import environment, markdown_table, write_records
from benchmarks.timing import alternate, compile_layer, torch_work

Result = tuple[str, int, list[float]]  # The work, the target speed-up, and both sides' seconds.


def time_bins(quick: bool) -> Iterator[Result]:
    """Normal features, 48 bins, and a noisy regression target that depends on every feature."""
    rng = np.random.default_rng(0)
    for rows, features in ((20_000, 4),) if quick else ((1_000_000, 8), (100_000, 100)):
        x = rng.standard_normal((rows, features), np.float32)
        y = np.sin(2 * x).sum(axis=1) + rng.standard_normal(rows, np.float32)
        tree = {
            "y": torch.from_numpy(y),
            "regression": True,
            "tree_kwargs": {"min_samples_leaf": 1},
        }
        for strategy, options in (("quantile", {}), ("tree", tree)):
            sides = [
                functools.partial(kne.compute_bin_edges, x, y, strategy=strategy),
                functools.partial(peer.compute_bins, torch.from_numpy(x), 48, **options),
            ]
            yield f"{strategy} bins, {rows:,} x {features}", 10, alternate(sides, rounds=3)


def time_layer(quick: bool) -> Iterator[Result]:
    """Batch 1024, 64 features, 256 bins and width 32."""
    batch, features = (64, 4) if quick else (1024, 64)
    x = np.random.default_rng(0).standard_normal((10_000, features), np.float32)
    layer = kne.PiecewiseLinearEmbedding(32, num_bins=256)
    layer.adapt(x)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    bins = [torch.from_numpy(edges) for edges in layer.get_bin_edges()]
    module = peer.PiecewiseLinearEmbeddings(bins, 32, activation=False, version="A").to(device)
    tensor = torch.from_numpy(x[:batch]).to(device)
    for label, target, with_gradients in (("forward", 5, False), ("with gradients", 3, True)):
        sides = [
            compile_layer(layer, x[:batch], with_gradients),
            torch_work(module, list(module.parameters()), tensor, with_gradients),
        ]
        alternate(sides, rounds=1, calls=3)  # Compiles and warms up.
        work = f"embedding, {batch} x {features}, {label}"
        yield work, target, alternate(sides, rounds=2 if quick else 10, calls=10)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["bins", "layer"])
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to see that it runs")
    parser.add_argument("--output", type=Path, help="a file for the records")
    arguments = parser.parse_args(argv)
    records: list[dict[str, Any]] = [
        {"work": work, "ours": ours, "peer": theirs, "target": target, **environment()}
        for name, measure in (("bins", time_bins), ("layer", time_layer))
        if arguments.only in (None, name)
        for work, target, (ours, theirs) in measure(arguments.quick)
    ]
    write_records(arguments.output, records)
    rows = [
        [
            r["work"],
            *(f"{r[side] * 1000:,.1f}" for side in ("ours", "peer")),
            f"{r['peer'] / r['ours']:.1f}x",
            "" if arguments.quick else f"{r['target']}x",
        ]
        for r in records
    ]
    print(environment())
    print(markdown_table(["work", "ours, ms", "peer, ms", "speed-up", "target"], rows))


if __name__ == "__main__":
    main()
