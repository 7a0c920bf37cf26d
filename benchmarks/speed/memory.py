"""The peak memory of a training step, each side in a new process. It needs Linux."""

import multiprocessing
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor

from benchmarks.peak_memory import extra_memory
from benchmarks.speed.embeddings import describe, make_layer, our_step, peer_step
from benchmarks.speed.timing import Result

SHAPES = (("Q-L", 64, 128, 1024), ("Q-L", 200, 256, 4096), ("PLR", 64, None, 4096))


def measure(quick: bool) -> Iterator[Result]:
    """Resident memory beyond what the process held after a step on two rows."""
    for shape in () if quick else SHAPES:
        figures = []
        for is_ours in (True, False):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                figures.append(pool.submit(_peak, is_ours, shape).result())
        yield describe(*shape), 1.0, figures


def _peak(is_ours: bool, shape: tuple[str, int, int | None, int]) -> float:
    layer, x = make_layer(*shape)
    make = our_step if is_ours else peer_step
    make(layer, x[:2])()  # Loads the compiler and the kernels.
    step = make(layer, x)
    return extra_memory(lambda: [step() for _ in range(2)])
