"""Jobs and trainings on an open Executor's workers."""

import gc
import importlib
import os
import sys
import weakref
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest
from mrjob.step import StepFailedException

import yarn_grass
from tests.running import run_job, write, write_job

JOB = """
    import json, helper

    class Job(MRJob):
        def mapper(self, _, line):
            if line == "fail":
                raise KeyError(line)
            was_touched, json.touched = hasattr(json, "touched"), True
            yield line, [helper.VERSION, os.environ.get("COLOUR"), os.path.exists("extra"), was_touched]

        def reducer(self, key, values):
            yield key, list(values)
"""


@contextmanager
def job_in(folder, version):
    """Each has a module called `helper`."""
    write(folder / "helper.py", f"VERSION = {version}")
    script = write_job(folder, JOB, f"pooled_{version}.py")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        try:
            yield importlib.import_module(script.stem).Job
        finally:
            del sys.modules["helper"], sys.modules[script.stem]


def check_jobs_are_apart(pool, folder):
    text, extra = write(folder / "text", "a\n"), write(folder / "extra", bytes(1_200_000))
    with job_in(folder / "one", 1) as job:
        arguments = "--cmdenv", "COLOUR=red", "--files", extra
        assert run_job(job, text, *arguments, pool=pool) == [("a", [[1, "red", True, False]])]
    with job_in(folder / "two", 2) as job:
        assert run_job(job, text, pool=pool) == [("a", [[2, None, False, False]])]
    assert not pool.submit(lambda: "helper" in sys.modules or "COLOUR" in os.environ).result()


def check_training(pool):
    def gradient(target, weights, rows):
        return 0.0, len(rows) * (weights - target)

    matrix = np.random.default_rng(0).random((60, 5))
    with yarn_grass.CodedMatrix(matrix, pool=pool) as coded:
        assert pool.submit(abs, -1).result() == 1
        assert np.allclose(coded @ np.ones(5), matrix.sum(axis=1))
    for target in (2, 3):
        assert (
            yarn_grass.timed_sgd(partial(gradient, target), matrix, [0], learning_rate=1, steps=2, pool=pool) == target
        )


def test_training(pool):
    check_training(pool)


def test_jobs_on_one_pool_see_none_of_each_others_state(pool, tmp_path):
    check_jobs_are_apart(pool, tmp_path)


def test_a_job_that_fails_or_is_refused_leaves_the_pool_fit_for_the_next(pool, tmp_path):
    with job_in(tmp_path, 3) as job:
        with pytest.raises(StepFailedException, match="KeyError"):
            run_job(job, write(tmp_path / "bad", "fail\n"), pool=pool)
        text = write(tmp_path / "text", "a\n")
        for wrong, message in [({"on": "yarn"}, "on= is the Executor's"), ({"workers": 3}, "more than the pool's 2")]:
            with pytest.raises(yarn_grass.YarnGrassError, match=message):
                run_job(job, text, pool=pool, **wrong)
        assert run_job(job, text, pool=pool, workers=1) == [("a", [[3, None, False, False]])]
        (closed := yarn_grass.Executor(1)).shutdown()
        with pytest.raises(yarn_grass.YarnGrassError, match="after shutdown"):
            run_job(job, text, pool=closed)


def test_a_dropped_executor_stays_open_for_its_borrower():
    executor = weakref.ref(pool := yarn_grass.Executor(1))
    coded = yarn_grass.CodedMatrix(np.eye(3), pool=pool)
    del pool
    gc.collect()
    with coded:
        assert (coded @ np.ones(3)).tolist() == [1, 1, 1]
    del coded
    gc.collect()
    assert executor() is None
