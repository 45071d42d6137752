"""`make bench-products`: how exact coded products are while workers are killed, and how quick beside numpy."""

import os
import time
from collections.abc import Callable
from functools import partial
from statistics import median

import click
import numpy as np

from benchmarks.simulated.trials import show
from benchmarks.training.churn import churn
from benchmarks.training.faults import SILENT, kill
from yarn_grass.bench.testbed import some_sandbox
from yarn_grass.errors import YarnGrassError
from yarn_grass.exits import clean_exit
from yarn_grass.training.api import written
from yarn_grass.training.arrays import Array
from yarn_grass.training.launching import Place
from yarn_grass.training.products import Coding, Products, coded_workers

_GIBIBYTE = (2**17, 2**10)
_TURNS, _PRODUCTS = 5, 7
_SPINNING_S = 0.5  # for which BLAS's idle threads keep their cores
_CODES = {"L = 1, the default": (2, 1), "L = 2": (2, 2), "L = 2, two coded blocks left of four": (4, 2)}


def _exactness() -> None:
    with some_sandbox() as sandbox:
        os.environ.update(sandbox.env())
        cases = {
            "P = 20, L = 10": churn(Place(workers=20), Coding(10), [1, 10, 4, 7, 10, 2, 9, 10]),
            "P = 20, L = 10, S = 2": churn(Place(workers=20), Coding(10, 2), [1, 10, 4, 8]),
            "P = 20, L = 2": churn(Place(workers=20), Coding(2), [18, 18, 18]),
            "P = 5, L = 3, on YARN": churn(Place("yarn", 5), Coding(3), [1, 2, 2, 1, 2]),
        }
    rows = (
        [name, *map(str, (its.gradients, its.lost, its.fewest_workers)), f"{its.worst_error:.1e}", str(its.moved_bytes)]
        for name, its in cases.items()
    )
    show("Gradients under kills", ["", "Gradients", "Killed", "Fewest", "Worst error", "Bytes to survivors"], rows)


def _speed() -> None:
    chance = np.random.default_rng(0)
    matrix, rows = chance.random(_GIBIBYTE), []
    for name, (workers, needed) in _CODES.items():
        with (
            written(matrix) as (source, folder),
            coded_workers(source, source.columns, Coding(needed), Place(workers=workers), folder, SILENT) as products,
        ):
            _leave_two(products)
            pairs = [(products.multiply, matrix), (products.multiply_transposed, matrix.T)]
            rows.append([name, *(_ratio(ours, its, chance.random((its.shape[1], 1))) for ours, its in pairs)])
    show("A product on 1 GiB: two workers' time over numpy's, on every core", ["", "X v", "X' v"], rows)


def _leave_two(products: Products) -> None:
    """The last two, whose blocks are coded if any are."""
    (group := products.group).gather(all_within_s=120)
    group.fleet.want(2)
    kill(group, [group.ready[seat] for seat in sorted(group.ready)[:-2]])
    while len(group.ready) > 2:
        group.hear()


def _ratio(ours: Callable[[Array], Array], matrix: Array, operand: Array) -> str:
    if not np.allclose(ours(operand), matrix @ operand, rtol=1e-9, atol=0):
        raise YarnGrassError("The coded product is wrong.")
    times_s: list[list[float]] = [[], []]
    numpys: Callable[[Array], Array] = partial(np.matmul, matrix)
    for _ in range(_TURNS):
        for product, its_times_s in zip((ours, numpys), times_s, strict=True):
            time.sleep(_SPINNING_S)
            for _ in range(_PRODUCTS):
                started = time.perf_counter()
                product(operand)
                its_times_s.append(time.perf_counter() - started)
    ours_s, numpys_s = map(median, times_s)
    return f"{ours_s / numpys_s:.2f} ({1000 * ours_s:.0f} ms / {1000 * numpys_s:.0f} ms)"


_PARTS = {"exactness": _exactness, "speed": _speed}


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(list(_PARTS)))
def main(parts: tuple[str, ...]) -> None:
    with clean_exit():
        for part in parts or _PARTS:
            _PARTS[part]()


if __name__ == "__main__":
    main()
