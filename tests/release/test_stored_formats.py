"""The last release writes each of its stored formats, and today's code opens it with nothing lost."""

import csv
import json
import shutil
import signal
import subprocess
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest

from tests.running import COMMAND, counts, events, grass, true_counts, wait_for, write
from tests.support.records import record_lines
from yarn_grass.config.settings import load_settings, load_watch_settings
from yarn_grass.events.record import read_record
from yarn_grass.events.samples import SampleStore
from yarn_grass.sandbox import Sandbox
from yarn_grass.sandbox.state import State
from yarn_grass.simulation.workload import load_workload
from yarn_grass.storage.commit import is_committed_by, read_partial
from yarn_grass.storage.local import LocalLocation
from yarn_grass.typed_json import to_json

# One job in ten leaves a sample, so this makes every job leave one.
LEARN = """
import yarn_grass
from job import MRWordCount
from yarn_grass.scheduling.policies import POLICIES
from yarn_grass.scheduling.policies.grass import Grass

POLICIES["grass"] = lambda lessons: Grass(lessons, explore_chance=1)
with yarn_grass.make_runner(MRWordCount(["README.md"]), policy="grass", split_size=600, record="record") as runner:
    runner.run()
"""

SAVE_A_SANDBOX = """
import pathlib, sys
from yarn_grass.sandbox.processes import ProcessId
from yarn_grass.sandbox.state import Daemon, State

daemons = {"namenode": Daemon(ProcessId.of(int(sys.argv[1])), ProcessId.of(int(sys.argv[1])))}
state = State(2, {"dfs.blocksize": "1m"}, "native", True, True, "3.4.2", "", True, daemons, {"throttler-2": 8.0})
state.save(pathlib.Path("sandbox/sandbox.json"))
"""


def assert_opens_whole(record):
    assert [line.to_json() for line in read_record(record)] == record_lines(record) != []


def assert_holds(today, then):
    """Today's may have more fields."""
    assert then and {name: value for name, value in json.loads(json.dumps(today)).items() if name in then} == then


def run_id(record):
    return events(record, "job_started")[0]["job"]


def predictions(model, table):
    return list(csv.DictReader(grass("predict", model, table).stdout.decode().splitlines()))


def test_a_whole_result_and_its_record(release):
    release.grass("run", "top_pages.py", "logs", "-o", "out", "--record", "record", "--", "--top", 2)
    assert_opens_whole("record")
    assert [job["status"] for job in json.loads(grass("explain", "record", "--json").stdout)["jobs"]] == ["succeeded"]
    assert json.loads(grass("simulate", "--workload", "record", "--policy", "auto", "--json").stdout)["results"]

    result = LocalLocation.of("out")
    assert json.loads(Path("out/_SUCCESS").read_bytes())["version"] == 1
    assert is_committed_by(result, run_id("record")) and read_partial(result) is None
    found = counts(grass("run", "wordcount", *Path("out").iterdir()).stdout)
    assert found == {'"/30"': 1, "30": 1, '"/29"': 1, "29": 1}
    grass("run", "wordcount", "README.md", "-o", "out", "--overwrite", "--record", "record")
    assert is_committed_by(result, run_id("record"))


@pytest.mark.parametrize("estimate", [[], ["--estimate"]], ids=["plain", "estimate"])
def test_a_partial_result_and_its_record(release, estimate):
    write(Path("text"), Path("README.md").read_bytes() * 40)
    bounds = "--coverage", "30%", "--split-size", "10kB", "--workers", 1, *estimate
    release.grass("run", "wordcount", "text", "-o", "out", "--record", "record", *bounds)
    assert_opens_whole("record")
    grass("explain", "record", "--html", "page.html")

    marker = json.loads(Path("out/_PARTIAL").read_bytes())
    assert read_partial(LocalLocation.of("out")) == marker and marker["coverage"] < 1
    assert is_committed_by(LocalLocation.of("out"), run_id("record"))
    grass("run", "wordcount", "out", "-o", "next")
    assert read_partial(LocalLocation.of("next"))["coverage"] == pytest.approx(marker["coverage"])
    read, written = (b"".join(map(Path.read_bytes, Path(name).glob("part-*"))) for name in ("out", "next"))
    assert counts(written) == true_counts(read)


def test_learned_samples(release, tmp_path, monkeypatch):
    monkeypatch.setenv("YARN_GRASS_CACHE", str(tmp_path / "cache"))
    release.python(LEARN)
    assert_opens_whole("record")
    (learned,) = events("record", "sample_learned")
    store = SampleStore(warn=pytest.fail)
    (sample,) = store.load()
    assert json.loads(json.dumps(to_json(sample))) == learned["sample"]
    store.add(sample)
    assert store.load() == [sample, sample]


def test_settings_mean_what_they_meant(release):
    """The release wrote no settings, so these are the files that it gave users to copy."""
    shutil.copy(release.tree / "deploy/watch.yaml", "watch.yaml")
    write(Path("knox.yaml"), release.blocks("yaml", "docs/clusters.md")[0].replace("~", str(Path.cwd())))
    for name in (".knox-password", "company-ca.pem"):
        Path(name).touch()
    show = """
import dataclasses, json, sys
from yarn_grass.settings import load_settings, load_watch_settings
print(json.dumps(dataclasses.asdict(load_settings(sys.argv[1])) | dataclasses.asdict(load_watch_settings(sys.argv[1]))))
"""
    for file in ("watch.yaml", "knox.yaml"):
        assert_holds(
            asdict(load_settings(file)) | asdict(load_watch_settings(file)), json.loads(release.python(show, file))
        )


def test_a_workload_means_what_it_meant(release):
    changed = Path("mine.yaml").read_text().replace("slowdown: none", "slowdown: pareto").replace(" 0s", " 2s")
    write(Path("mine.yaml"), changed.replace(" 0%", " 5%").replace("false", "true"))
    show = """
import dataclasses, json
from yarn_grass.simulation.sources import load_workload
print(json.dumps(dataclasses.asdict(load_workload("mine.yaml", {}))))
"""
    assert_holds(asdict(load_workload("mine.yaml", {})), json.loads(release.python(show)))


def test_a_model_predicts_and_resumes_and_its_record_opens(release):
    release.grass("train", "houses.csv", "--workers", 2, "--holdout", "20%", "-o", "old.npz", "--record", "record")
    assert_opens_whole("record")
    (row,) = predictions("old.npz", write(Path("new.csv"), "rooms,area\n2,1000\n"))
    assert float(row["prediction"]) == pytest.approx(3017)
    grass("train", "houses.csv", "--workers", 1, "--resume", "old.npz", "-o", "old.npz")
    with np.load("old.npz") as model:
        assert (model["version"], *model["coef"], model["intercept"]) == pytest.approx((2, 3, 5, 7))


def test_a_checkpoint_resumes_where_it_stopped(release):
    write(Path("apart.csv"), "x,y\n-1,no\n-2,no\n1,yes\n2,yes\n")
    train = "train", "apart.csv", "--model", "logistic", "--l2", 0, "--workers", 1
    with release.start(*COMMAND, *train, "--method", "equal", "--steps", 10**8, "--record", "record") as process:
        try:
            wait_for(lambda: len(events("record", "step")) > 1)
        finally:
            process.send_signal(signal.SIGTERM)
            process.communicate()
    assert_opens_whole("record")
    assert [row["prediction"] for row in predictions("model.checkpoint.npz", "apart.csv")] == ["no", "no", "yes", "yes"]

    grass(*train, "--steps", 1, "-o", "fresh.npz")
    grass(*train, "--steps", 1, "-o", "resumed.npz", "--resume", "model.checkpoint.npz")
    saved, fresh, resumed = (dict(np.load(f"{name}.npz")) for name in ("model.checkpoint", "fresh", "resumed"))
    assert resumed["coef"] >= saved["coef"] > 0 and resumed["coef"] != fresh["coef"]


@pytest.mark.parametrize("version", [2, 3])
def test_a_sandbox_that_is_up_can_be_taken_down(release, version):
    """The release writes version 3. It also opened version 2, which is the same less two fields."""
    (file := Path("sandbox/sandbox.json").resolve()).parent.mkdir()
    with subprocess.Popen(["sleep", "300"]) as daemon:
        try:
            release.python(SAVE_A_SANDBOX, daemon.pid)
            stored = json.loads(file.read_bytes())
            assert stored.pop("version") == 3
            if version == 2:
                del stored["secure"], stored["standbys"]
                file.write_text(json.dumps(stored | {"version": 2}))
            assert_holds(asdict(State.load(file)), stored)
            assert Sandbox(file.parent).down()
            assert daemon.wait(60) < 0
        finally:
            daemon.kill()


def test_a_job_that_the_release_left_on_yarn_is_followed_to_its_result(release, cluster, yarn_cluster):
    output = f"/tmp/release-{Path.cwd().parent.name}/out"
    job = "run", "wordcount", "README.md", "-o", f"hdfs://{output}", "--on", "yarn", "--workers", 1
    grass("follow", release.grass(*job, "--detach").strip())
    yarn_cluster.hdfs.download(output, "out")
    parts = b"".join(map(Path.read_bytes, Path("out").glob("part-*")))
    assert counts(parts) == true_counts(Path("README.md").read_bytes())
