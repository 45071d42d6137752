"""The commands and programs in the last release's manual, as they are printed there, on today's code."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import click
import numpy as np
import pytest

from tests.running import counts, true_counts, write
from yarn_grass.cli import main

TOP_20 = {f"/{page}": page for page in range(11, 31)}


def lines_of(release):
    return [re.sub(r"\s+# .*", "", line) for line in "".join(release.blocks("sh")).replace("\\\n", "").splitlines()]


def run(*command):
    path = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    done = subprocess.run(command, env=os.environ | {"PATH": path}, stdin=subprocess.DEVNULL, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


@pytest.fixture
def command(release):
    """Runs the first of the manual's commands that has these words."""
    return lambda words: run("sh", "-ec", next(line for line in lines_of(release) if words in line))


@pytest.fixture
def program(release):
    """Runs the manual's program that has these words, between what it assumes and a check of its results."""

    def program(words, before="", after=""):
        (block,) = (block for block in release.blocks("python") if words in block)
        return run(sys.executable, write(Path("program.py"), "\n".join([before, block, after])))

    return program


def words_in(*files):
    return true_counts(b"".join(Path(file).read_bytes() for file in files))


def estimates(totals):
    return {key: figures["estimate"] for key, figures in totals.items()}


def test_every_command_still_parses(release):
    """That includes those which need a secure cluster, Docker or minutes, and so are not run here."""
    commands = re.findall(r"yarn-grass ([^&)\n]*)", "\n".join(lines_of(release)))
    commands.remove(next(text for text in commands if "[OPTIONS]" in text))
    assert len(commands) > 40
    for text in commands:
        found, arguments = main, shlex.split(text)
        while isinstance(found, click.Group):
            _, found, arguments = found.resolve_command(click.Context(found), arguments)
        found.make_context(found.name, arguments)


def test_run(command):
    assert counts(command("run wordcount README.md")) == words_in("README.md")
    command("run top_pages.py")
    assert counts(b"".join(map(Path.read_bytes, Path("report").glob("part-*")))) == TOP_20


def test_bounded_runs(command):
    assert counts(command("books/ --deadline")) == words_in("README.md")
    assert estimates(counts(command("run statuscount"))) == pytest.approx({"200": 465}, rel=0.2)
    assert estimates(counts(command("run csvsum"))) == pytest.approx({"north": 125, "south": 200}, rel=0.2)


def test_make_runner(program):
    job = "import yarn_grass\nfrom top_pages import MRTopPages"
    program("MRTopPages(", before=job, after=f"assert top == {TOP_20}, top")
    job = "import yarn_grass\nfrom job import MRWordCount\njob = MRWordCount(['README.md'])"
    shown = program("max_error=", before=job, after="import json; print(json.dumps(totals))")
    assert estimates(json.loads(shown))["the"] == pytest.approx(words_in("README.md")["the"], rel=0.2)


def test_records_are_explained_and_replayed(command):
    assert b"reduce: " in command("explain last.jsonl")
    assert b"auto" in command("simulate --workload last.jsonl")


@pytest.mark.parametrize(("words", "row"), [("--workload mine.yaml", b"grass"), ("--workload i1", b"replicate")])
def test_simulate(command, words, row):
    assert row in command(words)


def test_bench(command):
    assert b"loop" in command("bench --size 8MiB")


def test_train_and_its_model_file(command, program):
    command("train houses.csv")
    shown = program("numpy.load", before="import numpy\nX = numpy.array([[1000, 2]])", after="print(*scores)")
    assert float(shown) == pytest.approx(3017)


def test_coded_matrix(program):
    check = "assert numpy.allclose(gram, X.T @ X)\nprint(abs(weights - numpy.linalg.lstsq(X, y, None)[0]).max())"
    assert float(program("CodedMatrix", before="import numpy; numpy.random.seed(0)", after=check)) < 1e-3


def test_timed_sgd(program):
    """Its columns are independent and uniform, so each best weight is 0.3."""
    shown = program("timed_sgd", before="import numpy; numpy.random.seed(0)")
    assert np.array(shown.strip(b"[]\n").split(), float) == pytest.approx([0.3] * 3, abs=0.25)


def test_on_yarn(cluster, command):
    assert counts(command("run wordcount README.md --on yarn")) == words_in("README.md")
    assert json.loads(command("watch --once --json"))
