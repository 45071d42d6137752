"""What killed runs leave is swept, and nothing else is."""

import json
import os
import struct

import pytest

from tests.running import counts, grass, is_gone, start_grass, true_counts, wait_for, write
from tests.sample_jobs import TEXT, gated_pids, gated_word_count
from yarn_grass.config.settings import Settings
from yarn_grass.hadoop.cluster import Cluster
from yarn_grass.storage import locate
from yarn_grass.storage.local import LocalLocation
from yarn_grass.storage.temporary import OwnedFolder, sweep


@pytest.fixture
def gated(tmp_path, monkeypatch):
    """A client in the middle of its job, with TMPDIR and the output's parent to itself."""
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    arguments = [gated_word_count(tmp_path), write(tmp_path / "in", TEXT), "-o", tmp_path / "results" / "out"]
    with start_grass("run", *arguments, "--split-size", 4000, "--policy", "none", "--workers", 1) as client:
        yield client, gated_pids(tmp_path)
        client.terminate()


def abandoned(folder, **changes):
    """The same files as an owner's, without its lock."""
    owned = OwnedFolder.inside(str(folder.parent / "elsewhere"))
    write(folder / "owner.json", json.dumps(json.loads((owned.path / "owner.json").read_bytes()) | changes))
    owned.delete()
    return write(folder / "scratch" / "data", "x")


def test_a_later_run_with_another_output_clears_up_after_a_killed_client(gated, tmp_path):
    client, pids = gated
    client.kill()
    wait_for(lambda: all(map(is_gone, [client.pid, *pids])))
    assert os.listdir(tmp_path / "tmp") and os.listdir(tmp_path / "results")
    grass("run", "wordcount", stdin=b"x")
    assert os.listdir(tmp_path / "tmp") == os.listdir(tmp_path / "results") == []


def test_the_folder_beside_the_output_goes_even_if_tmpdir_was_lost(tmp_path):
    abandoned(tmp_path / ".yarn-grass-17ab")
    grass("run", "wordcount", "-o", tmp_path / "out", stdin=b"x")
    assert not (tmp_path / ".yarn-grass-17ab").exists()


def test_a_live_run_is_left_alone_however_old_it_looks(gated, tmp_path):
    for path in tmp_path.rglob("*yarn-grass-*"):
        os.utime(path, (0, 0))
    grass("run", "wordcount", "-o", tmp_path / "results" / "other", stdin=b"x")
    write(tmp_path / "go", "")
    assert gated[0].wait() == 0
    assert counts((tmp_path / "results" / "out" / "part-00000").read_bytes()) == true_counts(TEXT)


def test_only_what_is_surely_ours_and_dead_is_swept(tmp_path, monkeypatch):
    dead = abandoned(tmp_path / "yarn-grass-dead")
    (tmp_path / "yarn-grass-link").symlink_to(tmp_path / "linked")
    kept = [
        abandoned(tmp_path / "linked"),
        abandoned(tmp_path / "yarn-grass-far", host="another", boot="another"),
        abandoned(tmp_path / "yarn-grass-later", version=2),
        write(tmp_path / "yarn-grass-checkout" / "README.md", "x"),
        write(tmp_path / "yarn-grass-starting" / "owner.json", ""),
    ]
    with monkeypatch.context() as patch:
        patch.setattr(os, "geteuid", lambda: os.getuid() + 1)
        sweep(tmp_path)
    assert dead.exists()
    sweep(tmp_path)
    assert not dead.parent.parent.exists() and all(file.exists() for file in kept)


def test_a_folder_in_hdfs_is_remembered_until_a_run_goes_there(cluster, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    beside = locate(f"hdfs:///tmp/{tmp_path.name}/.yarn-grass-17ab", Cluster(Settings()))
    beside.make_folder()
    data = abandoned(tmp_path / "yarn-grass-dead", companion=beside.uri)
    grass("run", "wordcount", stdin=b"x")
    assert beside.entry() and not data.exists()
    grass("run", "wordcount", "-o", beside.parent / "out", stdin=b"x")
    assert not beside.entry() and not (tmp_path / "yarn-grass-dead").exists()


def test_a_file_moved_in_from_tmpdir_gets_its_new_folders_default_acl(tmp_path):
    (tmp_path / "team").mkdir()
    # The kernel's form: a version, and then the owner's, the group's and the others' entries.
    acl = struct.pack("<I" + "HHi" * 3, 2, 0x01, 7, -1, 0x04, 7, -1, 0x20, 0, -1)
    try:
        os.setxattr(tmp_path / "team", "system.posix_acl_default", acl)
    except (OSError, AttributeError):
        pytest.skip("this file system has no ACLs")
    LocalLocation.of(tmp_path / "team" / "part").move_in(write(tmp_path / "spill", "x"), lambda: None)
    assert (tmp_path / "team" / "part").stat().st_mode & 0o777 == 0o660


def test_deleting_takes_a_file_or_a_link_and_not_what_the_link_leads_to(tmp_path):
    (tmp_path / "kept/inner").mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path / "kept")
    (tmp_path / "file").touch()
    for name in ("link", "file", "absent"):
        LocalLocation.of(tmp_path / name).delete()
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["inner", "kept"]
