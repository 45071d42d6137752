"""Running jobs as users do, and watching from outside."""

import json
import os
import subprocess
import sys
import textwrap
import time
from collections import Counter
from pathlib import Path

import psutil
import pytest

import yarn_grass
from tests.support.records import record_lines

COMMAND = [sys.executable, "-m", "yarn_grass"]
PUBLIC_DATA = Path(os.environ.get("PUBLIC_DATA") or Path(__file__).parents[2] / "shared" / "data").absolute()
WAIT_LIMIT_S = 120

_PREAMBLE = """\
import os, sys, time
from mrjob.compat import jobconf_from_env
from mrjob.job import MRJob
from mrjob.protocol import *
from mrjob.step import *
"""


def grass(*arguments, status=0, stdin=b"", **how):
    if "env" in how:  # Even a bare environment must not lead to the user's own cache.
        how["env"] = {"YARN_GRASS_CACHE": os.environ["YARN_GRASS_CACHE"]} | how["env"]
    done = subprocess.run([*COMMAND, *map(str, arguments)], input=stdin, capture_output=True, **how)
    done.stderr = done.stderr.decode()
    assert done.returncode == status, done.stderr
    return done


def start_grass(*arguments, **how):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([*COMMAND, *map(str, arguments)], **pipes, **how)


def write_job(folder, source, name="job.py"):
    """A script around `source`, which defines the class `Job`."""
    script = folder / name
    script.write_text(f"{_PREAMBLE}{textwrap.dedent(source)}\nif __name__ == '__main__':\n    Job.run()\n")
    return script


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def site_file(path, values, final=()):
    """One of Hadoop's *-site.xml files."""
    properties = (
        f"<property><name>{name}</name><value>{value}</value><final>{str(name in final).lower()}</final></property>"
        for name, value in values.items()
    )
    return write(path, f"<configuration>{''.join(properties)}</configuration>")


def run_job(job_class, *arguments, **options):
    """The output's pairs, through the Python API."""
    job = job_class(list(map(str, arguments)))
    with yarn_grass.make_runner(job, **options) as runner:
        runner.run()
        return list(job.parse_output(runner.cat_output()))


def pairs(output):
    return [tuple(map(json.loads, line.split(b"\t"))) for line in output.splitlines()]


def counts(output):
    found = pairs(output)
    assert len(dict(found)) == len(found), "a key came out twice"
    return dict(found)


def true_counts(content):
    return dict(Counter(word.decode() for word in content.removeprefix(b"\xef\xbb\xbf").split()))


def public_text(name):
    return skip_without(PUBLIC_DATA / "text" / name)


def skip_without(path):
    """In CI missing data is a failure, so that no test stops running unnoticed."""
    if not path.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            f"{path.name} is public data that is kept outside the project. See PUBLIC_DATA in CONTRIBUTING.md"
        )
    return path


def events(record, kind):
    if not os.path.exists(record) or not os.path.getsize(record):
        return []
    return [line for line in record_lines(record) if line["event"] == kind]


def wait_for(condition):
    deadline = time.monotonic() + WAIT_LIMIT_S
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
