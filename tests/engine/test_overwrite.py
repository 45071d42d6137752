import os
import subprocess
import uuid
from itertools import count

import pytest

from tests.running import counts, grass, write, write_job
from yarn_grass.storage import locate
from yarn_grass.storage.commit import commit, finish_replacing, staging_beside
from yarn_grass.storage.local import LocalLocation


@pytest.fixture
def earlier(tmp_path):
    grass("run", "wordcount", "-o", tmp_path / "t/dt=1", stdin=b"old\n")
    return tmp_path / "t/dt=1"


def words(folder):
    return counts(b"".join(part.read_bytes() for part in sorted(folder.glob("part-?????"))))


def test_a_result_is_replaced_and_nothing_is_left_beside_it(earlier):
    grass("run", "wordcount", "-o", earlier, "--overwrite", stdin=b"new\n")
    assert (words(earlier), os.listdir(earlier.parent)) == ({"new": 1}, ["dt=1"])


def test_the_results_of_hadoop_and_spark_are_replaced_and_the_folder_stays_private(earlier):
    spark = "part-00001-0f8c3c1e-7a52-4d0b-9f0e-3a6b1c2d4e5f-c000.snappy.parquet"
    for name in (spark, f".{spark}.crc", "._SUCCESS.crc", "part-r-00000.gz", "errors-m-00003"):
        write(earlier / name, "")
    earlier.chmod(0o700)
    grass("run", "wordcount", "-o", earlier, "--overwrite", stdin=b"new\n")
    assert (len(os.listdir(earlier)), earlier.stat().st_mode & 0o777) == (3, 0o700)


def test_a_bounded_run_does_not_replace_a_whole_result(earlier):
    ended = grass("run", "wordcount", "-o", earlier, "--overwrite", "--coverage", "10%", stdin=b"new\n", status=2)
    assert "may be partial" in ended.stderr


def test_a_job_that_fails_leaves_the_earlier_result(earlier, tmp_path):
    job = write_job(tmp_path, "class Job(MRJob):\n    def mapper(self, _, line): yield 1 / 0, 1")
    grass("run", job, "-o", earlier, "--overwrite", stdin=b"new\n", status=1)
    assert (words(earlier), os.listdir(earlier.parent)) == ({"old": 1}, ["dt=1"])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda folder: write(folder / "notes.txt", "mine"), "also holds notes.txt"),
        (lambda folder: write(folder / "part-time-staff.csv", "mine"), "also holds part-time"),
        (lambda folder: write(folder / "part-00000.bak", "mine"), "also holds part-00000.bak"),
        (lambda folder: write(folder / "notes-r-20240101.txt", "mine"), "also holds notes"),
        (lambda folder: write(folder / ".git/HEAD", "mine"), "also holds .git"),
        (lambda folder: (folder / "_SUCCESS").unlink(), "has no _SUCCESS"),
    ],
)
def test_a_folder_that_is_not_just_a_result_is_refused(earlier, change, cause):
    change(earlier)
    assert cause in grass("run", "wordcount", "-o", earlier, "--overwrite", stdin=b"new\n", status=2).stderr
    assert words(earlier) == {"old": 1}


def test_a_folder_that_holds_the_input_is_refused_by_any_path(earlier, tmp_path):
    (tmp_path / "folder").symlink_to(earlier)
    (tmp_path / "file").symlink_to(earlier / "part-00000")
    for source in (earlier, tmp_path / "folder", tmp_path / "file"):
        assert "holds the input" in grass("run", "wordcount", source, "-o", earlier, "--overwrite", status=2).stderr


def test_a_file_that_appears_while_the_job_runs_is_not_lost(earlier, tmp_path):
    source = (
        f"class Job(MRJob):\n    def mapper(self, _, line): yield open({str(earlier / 'mine')!r}, 'w').write(line), 1"
    )
    ended = grass("run", write_job(tmp_path, source), "-o", earlier, "--overwrite", stdin=b"new\n", status=1)
    assert "also holds mine" in ended.stderr and words(earlier) == {"old": 1}


def test_where_folders_cannot_be_swapped_a_crash_at_any_step_leaves_one_result_whole(tmp_path):
    seen = set()
    for steps in count():
        output = LocalLocation.of(tmp_path / str(steps) / "out")
        for name, content in (("part-00000", "old"), ("_SUCCESS", "")):
            write(tmp_path / str(steps) / "out" / name, content)
        staging = staging_beside(output, "1")
        part = LocalLocation.of(write(tmp_path / str(steps) / staging.name / "attempt", "new"))
        if not (child := os.fork()):
            _commit_and_crash_after(steps, {"part-00000": (part, 3)}, staging, output)
        has_crashed = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 9
        staging.delete()
        output.make_folder()  # as a pipeline may
        finish_replacing(output)
        assert os.listdir(output.parent.path) == ["out"] and (output / "_SUCCESS").entry()
        seen.add((has_crashed, (output / "part-00000").entry().content()))
        if not has_crashed:
            break
    assert seen == {(True, b"old"), (True, b"new"), (False, b"new")}


def _commit_and_crash_after(steps, parts, staging, output):
    left = iter(range(steps))

    def crashing(step):
        return lambda *arguments, **keywords: os._exit(9) if next(left, None) is None else step(*arguments, **keywords)

    try:
        LocalLocation.exchange = lambda self, other: False
        for name in ("rename", "delete", "make_folder"):
            setattr(LocalLocation, name, crashing(getattr(LocalLocation, name)))
        commit(parts, staging, output, "1", overwrite=True)
    finally:
        os._exit(0)


def test_on_yarn_a_result_in_hdfs_is_replaced(cluster):
    table = locate(f"hdfs:///tmp/{uuid.uuid4().hex}", cluster)
    grass("run", "wordcount", "-o", output := table / "dt=1", "--overwrite", stdin=b"old\n")
    acl = ["hadoop", "fs", "-getfacl", output.path]
    subprocess.run(
        ["hadoop", "fs", "-setfacl", "--set", "user::rwx,user:ana:r-x,group::---,other::---", output.path], check=True
    )
    before = subprocess.check_output(acl)
    grass("run", "wordcount", "-o", output, "--overwrite", "--on", "yarn", stdin=b"new\n")
    assert subprocess.check_output(acl) == before
    assert [each.location.name for each in table.children()] == ["dt=1"]
    assert counts((output / "part-00000").entry().content()) == {"new": 1}


@pytest.mark.parametrize("can_swap", [True, False])
def test_the_new_result_is_on_disk_before_the_earlier_one_goes(earlier, tmp_path, monkeypatch, can_swap):
    synced = {}

    def fsync(descriptor):
        synced[os.fstat(descriptor).st_ino] = {part.read_bytes() for part in tmp_path.rglob("part-00000")}

    monkeypatch.setattr(os, "fsync", fsync)
    if not can_swap:
        monkeypatch.setattr(LocalLocation, "exchange", lambda *_: False)
    output, part = LocalLocation.of(earlier), LocalLocation.of(write(tmp_path / "made", b"new"))
    commit({"a=1/part-00000": (part, 3)}, staging_beside(output, "1"), output, "1", overwrite=True)
    for path in (earlier.parent, earlier, *earlier.rglob("*")):
        assert synced[path.stat().st_ino] == {b'"old"\t1\n', b"new"}
