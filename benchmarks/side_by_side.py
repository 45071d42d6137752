"""Paced workers mostly sleep, so several paced races can run at once, each in a process of its own."""

import os
import time
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import TypeVar
from unittest.mock import patch

_Key = TypeVar("_Key", bound=Hashable)
_Result = TypeVar("_Result")
_STAGGER_S = 1.0  # so that races do not all start their Pythons at once


def side_by_side(races: Mapping[_Key, Callable[[], _Result]], at_once: int) -> dict[_Key, _Result]:
    with patch.dict(os.environ, OPENBLAS_NUM_THREADS="1"), ProcessPoolExecutor(at_once, get_context("spawn")) as pool:
        list(pool.map(time.sleep, [2] * at_once))  # None may still be importing when another is timed.
        futures = {}
        for key, race in races.items():
            futures[key] = pool.submit(race)
            time.sleep(_STAGGER_S if len(futures) < at_once else 0)
        return {key: future.result() for key, future in futures.items()}
