"""Calls that straggle, hang or die, workers that are killed, and clients that end."""

import json
import os
import pty
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from itertools import count, islice
from random import Random

import psutil
import pytest

import yarn_grass
from tests.executor.calls import beginnings, begun, held, note, noted_nap, release
from tests.running import events, grass, is_gone, wait_for, write

CLIENT = """
import os, sys, time, yarn_grass
def stay():
    print(os.getpid(), os.getppid())
    time.sleep(1000)
with yarn_grass.Executor(1) as pool:
    pool.submit(stay).result()
"""


def lineage(pid):
    """The process of calls, its worker, and its host."""
    parents = [each.pid for each in psutil.Process(pid).parents()]
    return [pid, *parents[:2]] if os.getpid() in parents[2:] else []


def warmed(pool, function, *arguments):
    """So that its calls are taken to be short, and go in batches."""
    for _ in range(30):
        pool.submit(function, *arguments).result()


def test_a_call_that_kills_its_process_fails_alone(pool, tmp_path):
    def risky(number):
        return os.kill(os.getpid(), signal.SIGSEGV) if note(tmp_path, number) == 150 else number

    warmed(pool, risky, -1)
    futures = [pool.submit(risky, number) for number in range(300)]
    assert "was killed by SIGSEGV" in str(futures.pop(150).exception())
    assert [future.result() for future in futures] == [*range(150), *range(151, 300)]
    assert all(len(beginnings(tmp_path, number)) == 1 for number in range(300))
    results = pool.map(lambda number: os._exit(3) if number == 5000 else number, count())
    assert list(islice(results, 5000)) == list(range(5000))
    with pytest.raises(yarn_grass.YarnGrassError, match="exited with status 3"):
        next(results)


def test_a_call_that_always_crashes_is_given_up_even_if_it_may_be_repeated(tmp_path):
    with yarn_grass.Executor(1, idempotent=True, policy="none") as pool:
        assert "never ended" in str(pool.submit(lambda: os._exit(note(tmp_path, 1))).exception())
        assert pool.submit(abs, -1).result() == 1
    assert len(beginnings(tmp_path, 1)) == 4


@pytest.mark.parametrize("group_size", ["auto", 1000])
def test_calls_behind_a_slow_one_go_elsewhere_and_those_before_it_are_reported(tmp_path, group_size):
    def call(number):
        return held(tmp_path, number) if number == 700 else note(tmp_path, number)

    with yarn_grass.Executor(2, group_size=group_size) as pool:
        warmed(pool, call, -1)
        futures = [pool.submit(call, number) for number in range(1500)]
        slow = futures.pop(700)
        assert [future.result() for future in futures] == [*range(700), *range(701, 1500)]
        release(tmp_path, 700)
        assert slow.result() == 700
    assert all(len(beginnings(tmp_path, number)) == 1 for number in range(1500))


@pytest.mark.parametrize("frozen", [0, 2], ids=["call", "host"])
def test_a_call_that_hangs_is_copied_if_it_may_be(tmp_path, frozen):
    def hangs_at_first():
        with suppress(FileExistsError):
            (tmp_path / "first").mkdir()
            held(tmp_path, "a")
        return held(tmp_path, "copy")

    with yarn_grass.Executor(2, idempotent=True, record=tmp_path / "record") as pool:
        future = pool.submit(hangs_at_first)
        processes = lineage(begun(tmp_path, "a"))
        os.kill(processes[frozen], signal.SIGSTOP)
        release(tmp_path, "copy")
        assert future.result() == "copy"
    wait_for(lambda: all(map(is_gone, processes)))
    assert any(each["copy"] for each in events(tmp_path / "record", "attempt_started"))


@pytest.mark.parametrize("killed", range(3), ids=["call", "worker", "host"])
@pytest.mark.parametrize("idempotent", [False, True])
def test_a_lost_call_is_run_again_only_if_it_may_be(tmp_path, idempotent, killed):
    with yarn_grass.Executor(1, idempotent=idempotent, policy="none") as pool:
        future = pool.submit(held, tmp_path, "a")
        processes = lineage(begun(tmp_path, "a"))
        os.kill(processes[killed], signal.SIGKILL)
        wait_for(partial(is_gone, processes[0]))
        release(tmp_path, "a")
        assert future.result() == "a" if idempotent else "idempotent=True" in str(future.exception())
        assert pool.submit(abs, -1).result() == 1
    assert len(beginnings(tmp_path, "a")) == 1 + idempotent


@pytest.mark.parametrize("idempotent", [False, True])
def test_workers_killed_at_random(tmp_path, idempotent):
    chance, results = Random(0), []

    def kill_by(number):
        with suppress(psutil.Error, ProcessLookupError, IndexError):
            os.kill(chance.choice(lineage(beginnings(tmp_path, number)[-1])), signal.SIGKILL)

    with yarn_grass.Executor(3, idempotent=idempotent) as pool:
        if idempotent:
            for result in pool.map(partial(noted_nap, tmp_path), range(900)):
                results.append(result)
                kill_by(result if result % 100 == 0 else -1)
            assert results == list(range(900))
            return
        for number, future in enumerate([pool.submit(noted_nap, tmp_path, number) for number in range(900)]):
            assert "idempotent=True" in str(future.exception()) if future.exception() else future.result() == number
            kill_by(number if number % 100 == 0 else -1)
    assert max(len(beginnings(tmp_path, number)) for number in range(900)) == 1


def test_a_worker_that_is_recalled_finishes_its_call_and_is_replaced(tmp_path, monkeypatch):
    with yarn_grass.Executor(1, record=tmp_path / "record") as pool:
        future = pool.submit(held, tmp_path, "a")
        processes = lineage(begun(tmp_path, "a"))
        monkeypatch.setattr("yarn_grass.pool.local.LocalLauncher.recalled", lambda _: ["worker-1"])
        wait_for(pool._session._coordinator._lease.recalled)
        release(tmp_path, "a")
        assert future.result() == "a"
        wait_for(lambda: all(map(is_gone, processes)))
        assert pool.submit(abs, -1).result() == 1
    assert [each["reason"]["code"] for each in events(tmp_path / "record", "slot_left")] == ["recalled"]


def test_an_endless_input_is_taken_only_as_results_are_read():
    with yarn_grass.Executor(2) as pool:
        results = pool.map(abs, numbers := count(), buffersize=50)
        assert list(islice(results, 1000)) == list(range(1000))
    assert next(numbers) <= 1100
    with pytest.raises(yarn_grass.YarnGrassError, match="before this map had taken all of its input"):
        list(results)


def test_an_input_is_read_on_its_own_thread_and_its_error_comes_in_its_place(pool):
    with sqlite3.connect(":memory:") as database:
        rows = database.execute("with recursive n(i) as (select 1 union select i + 1 from n limit 999) select i from n")
        assert sum(pool.map(sum, rows)) == 499_500
    results = pool.map(abs, (1 // (500 - number) for number in count()), buffersize=50)
    assert len(list(islice(results, 500))) == 500
    with pytest.raises(ZeroDivisionError):
        next(results)


def test_the_error_of_an_unread_maps_input_is_not_lost():
    with pytest.raises(ZeroDivisionError), yarn_grass.Executor(1) as pool:
        pool.map(abs, (1 // (500 - number) for number in count()), buffersize=50)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_nothing_outlives_a_client(tmp_path, number):
    (temporary := tmp_path / "tmp").mkdir()
    with subprocess.Popen(
        [sys.executable, write(tmp_path / "a.py", CLIENT)],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"TMPDIR": str(temporary)},
        preexec_fn=partial(signal.signal, signal.SIGINT, signal.SIG_DFL),
    ) as client:
        processes = lineage(int(client.stdout.readline().split()[0]))
        client.send_signal(number)
    assert client.returncode == -number
    wait_for(lambda: all(map(is_gone, processes)))
    assert number == signal.SIGKILL or not list(temporary.iterdir())


def test_a_record_can_be_explained(tmp_path):
    with yarn_grass.Executor(2, record=tmp_path / "record", name="naps") as pool:
        assert len(list(pool.map(time.sleep, [0.001] * 300))) == 300
        pool.submit(abs, 1)
    assert {each["stage"] for each in events(tmp_path / "record", "stage_finished")} == {"map1", "calls"}
    assert sum(each["calls"] for each in events(tmp_path / "record", "task_added")) >= 301
    explained = json.dumps(json.loads(grass("explain", tmp_path / "record", "--json").stdout))
    assert '"naps"' in explained and '"succeeded"' in explained


def test_a_terminal_shows_a_bar(tmp_path):
    source = f"import os, time, yarn_grass\ndef wait(_):\n    while not os.path.exists({str(tmp_path / 'go')!r}):\n"
    source += "        time.sleep(0.05)\nprint(len(list(yarn_grass.Executor(1).map(wait, range(7)))))"
    ours, theirs = pty.openpty()
    variables = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    command, shown = [sys.executable, write(tmp_path / "a.py", source)], b""
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=theirs, env=variables) as client:
        os.close(theirs)
        while b"0 of 7 calls, 1 worker" not in shown:
            shown += os.read(ours, 4096)
        (tmp_path / "go").touch()
        with suppress(OSError):
            while os.read(ours, 4096):
                pass
        assert client.stdout.read() == b"7\n"
    os.close(ours)
