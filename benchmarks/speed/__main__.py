"""Times our bins, layers and backbones beside the authors' PyTorch packages.

    KERAS_BACKEND=jax python -m benchmarks.speed [--only PART ...] [--quick] [--output FILE]

Both sides have the same shapes and every core, and alternate in one process. The medians are
reported. Run it on an otherwise idle machine.
"""

import argparse
from pathlib import Path

from benchmarks.records import environment, markdown_table, replace_records
from benchmarks.speed import bins, embeddings, epochs, memory

PARTS = {
    "bins": bins.measure,
    "layer": embeddings.measure_layer,
    "grid": embeddings.measure_grid,
    "epochs": epochs.measure,
    "memory": memory.measure,
}


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(PARTS), default=list(PARTS))
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to see that it runs")
    parser.add_argument("--output", type=Path, help="a file for the records")
    arguments = parser.parse_args(argv)
    print(environment())
    for part in arguments.only:
        unit, records = "MB" if part == "memory" else "ms", []
        print(markdown_table([part, f"ours, {unit}", f"peer, {unit}", "ratio", "target"], []))
        for work, target, (ours, peer, *floor) in PARTS[part](arguments.quick):
            records.append({"work": work, "ours": ours, "peer": peer, "target": target})
            if floor:
                records[-1]["floor"], work = floor[0], f"{work} (floor {floor[0]:,.0f})"
            goal = "" if arguments.quick or not target else f"{target:.2f}x"
            goal += " **missed**" * bool(goal and peer < target * ours)
            print(
                f"| {work} | {ours:,.1f} | {peer:,.1f} | {peer / ours:.1f}x | {goal} |", flush=True
            )
        replace_records(arguments.output, {"part": part}, records)


if __name__ == "__main__":
    main()
