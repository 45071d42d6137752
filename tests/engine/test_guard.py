"""The pool departs from the reference only where the job cannot tell, says so where it can, and repeats no effect."""

import gzip
import json
import os
import socket
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from random import Random

import pytest
from mrjob.job import MRJob

from tests.running import counts, events, grass, pairs, run_job, write, write_job


@pytest.fixture
def run(tmp_path):
    """Runs a job's source on the command line, with LOG naming a file outside its folders."""

    def run(source, *arguments, **how):
        script = write_job(tmp_path, source)
        environment = os.environ | {"LOG": str(tmp_path / "log")}
        return grass("run", script, "--record", tmp_path / "record", *arguments, env=environment, **how)

    return run


@pytest.fixture
def seen(tmp_path):
    class Seen:
        def __call__(self, kind):
            return events(tmp_path / "record", kind)

        def notices(self):
            return [(line["cause"], line["promise"]) for line in self("notice") if "promise" in line]

        def winners(self, kind):
            """Of the last plan."""
            stage = [line["stage"] for line in self("stage_added") if line["kind"] == kind][-1]
            return [line for line in self("attempt_ended") if line["outcome"] == "won" and stage in line["task"]]

        def log(self):
            return (tmp_path / "log").read_text().splitlines()

    return Seen()


def numbers(path, count, width=12):
    return write(path, "".join(f"{n:0{width}d}\n" for n in Random(0).sample(range(count), count)))


SKIPS_HEADER = """
    class Job(MRJob):
        header_seen = False

        def mapper(self, _, line):
            if self.header_seen:
                yield "rows", 1
            self.header_seen = True

        def reducer(self, key, ones):
            yield key, sum(ones)
"""


def test_a_header_is_skipped_once_in_each_file_and_one_notice_says_why(run, seen, tmp_path):
    for name in "abcd":
        numbers(tmp_path / "in" / name, 20_001)
    done = run(SKIPS_HEADER, tmp_path / "in")
    assert counts(done.stdout) == {"rows": 80_000}
    assert seen.notices() == [("self.header_seen changes", "yarn-grass.input.cut-anywhere=true")]
    assert done.stderr.count("self.header_seen") == 1
    (explained,) = json.loads(grass("explain", tmp_path / "record", "--json").stdout)["jobs"]
    assert [each["cause"] for each in explained["care"]] == ["self.header_seen changes"]
    assert b"self.header_seen" in grass("explain", tmp_path / "record").stdout


@pytest.mark.parametrize("maps", [1, 3])
def test_the_jobs_own_number_of_maps_is_obeyed(run, seen, tmp_path, maps):
    done = run(SKIPS_HEADER, numbers(tmp_path / "in", 30_000), "--", "-D", f"mapreduce.job.maps={maps}")
    assert counts(done.stdout) == {"rows": 30_000 - maps}
    assert len(seen("stage_added")) == 2


def test_a_piece_that_fails_for_want_of_the_header_does_not_fail_the_job(run, tmp_path):
    source = """
        from yarn_grass import YarnGrassError

        class Job(MRJob):
            column = None

            def mapper(self, _, line):
                if self.column is not None:
                    yield "sum", int(line.split(",")[self.column])
                elif "amount" not in line:
                    raise YarnGrassError("There is no header.")
                else:
                    time.sleep(0.5)
                    self.column = line.split(",").index("amount")

            def reducer(self, key, amounts):
                yield key, sum(amounts)
    """
    assert counts(run(source, write(tmp_path / "in", "id,amount\n" + "12345,2\n" * 40_000)).stdout) == {"sum": 80_000}


def test_state_that_straddles_two_small_files_is_noticed(run, seen, tmp_path):
    source = """
        class Job(MRJob):
            is_quoted = False

            def mapper(self, _, line):
                self.is_quoted ^= line == "quote"
                yield "quoted", int(self.is_quoted)

            def reducer(self, key, values):
                yield key, sum(values)
    """
    for number in range(80):
        write(tmp_path / "in" / f"{number:02d}", "a\nquote\nb\n" if number in (3, 4) else "a\nb\n")
    assert counts(run(source, tmp_path / "in").stdout) == {"quoted": 4}
    assert seen.notices() == [("self.is_quoted changes", "yarn-grass.input.combine-files=true")]


@pytest.mark.parametrize(
    ("init", "tasks"),
    [
        ("mapper_init = None", 9),
        ("def mapper_init(self): self.table = {1: 2}", 9),
        ("def mapper_init(self): name()", 60),
    ],
)
def test_small_files_are_combined_unless_the_job_reads_their_names_outside_its_mapper(run, seen, tmp_path, init, tasks):
    source = f"""
        def name():
            return os.path.basename(jobconf_from_env("mapreduce.map.input.file"))

        class Job(MRJob):
            {init.replace("mapper_init = None", "")}
            def mapper(self, _, line):
                yield name(), line
    """
    for number in range(60):
        write(tmp_path / "in" / f"{number:02d}.gz", gzip.compress(b"%02d\n" % number))
    assert pairs(run(source, tmp_path / "in", "--workers", 2).stdout) == [
        (f"{n:02d}.gz", f"{n:02d}") for n in range(60)
    ]
    assert len(seen.winners("map")) == tasks


def test_a_job_that_plainly_has_state_is_told_how_its_small_files_could_share_tasks(run, seen, tmp_path):
    source = "class Job(MRJob):\n    def mapper(self, _, line): pass\n    def mapper_final(self): yield 1, 1"
    for number in range(100):
        write(tmp_path / "in" / str(number), "a\n")
    assert len(pairs(run(source, tmp_path / "in", "--workers", 1).stdout)) == 100
    ((_, promise),) = seen.notices()
    assert len(pairs(run(source, tmp_path / "in", "--workers", 1, "--", "-D", promise).stdout)) == 4
    assert not seen.notices()


def test_a_combiner_is_not_shown_one_files_name_for_several(run, tmp_path):
    source = """
        class Job(MRJob):
            def mapper(self, _, line):
                yield None, 1

            def combiner(self, key, ones):
                yield key or os.path.basename(jobconf_from_env("map.input.file")), sum(ones)

            def reducer(self, key, ones):
                yield key, sum(ones)
    """
    names = [write(tmp_path / "in" / str(number), "a\nb\n").name for number in range(20)]
    assert counts(run(source, tmp_path / "in", "--workers", 2).stdout) == dict.fromkeys(names, 2)


@pytest.mark.parametrize(
    ("reducer", "is_parallel"),
    [
        ("def reducer(self, key, _): yield key, int(key) + 1", True),
        ("def reducer_init(self): self.table = [1]\n    def reducer(self, key, _): yield key, int(key) + 1", True),
        ("last = 0\n    def reducer(self, key, _): self.last += 1; yield key, self.last", False),
    ],
)
def test_the_parts_in_order_are_the_one_reducers_output(run, seen, tmp_path, reducer, is_parallel):
    source = f"class Job(MRJob):\n    def mapper(self, _, line): yield line, None\n    {reducer}"
    done = run(source, numbers(tmp_path / "in", 30_000, width=200), "--workers", 2)
    assert done.stdout == b"".join(b'"%0200d"\t%d\n' % (n, n + 1) for n in range(30_000))
    assert len(seen.winners("reduce")) == 1 + is_parallel
    assert seen.notices() == ([] if is_parallel else [("self.last changes", "mapreduce.job.reduces=N")])


@pytest.mark.parametrize("policy", ["none", "auto"])
def test_a_tiny_file_of_slow_lines_is_shared_out(run, seen, tmp_path, policy):
    source = """
        class Job(MRJob):
            def mapper(self, _, line):
                time.sleep(0.03)
                yield int(line), os.getppid()
    """
    found = pairs(
        run(
            source, write(tmp_path / "in", "".join(f"{n}\n" for n in range(200))), "--workers", 4, "--policy", policy
        ).stdout
    )
    assert [number for number, _ in found] == list(range(200))
    assert len({worker for _, worker in found}) == 4


def test_each_url_is_fetched_once_by_all_the_workers_with_a_slow_one_among_them(run, tmp_path):
    requests = []

    class Server(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_):
            pass

    source = """
        from http.client import HTTPConnection

        class Job(MRJob):
            def mapper(self, _, line):
                address, _, path = line.removeprefix("http://").partition("/")
                (connection := HTTPConnection(address)).request("GET", f"/{path}")
                connection.getresponse()
                time.sleep(0.1 if "worker-2" in os.getcwd() else 0.01)
                yield path, os.getppid()
    """
    ThreadingHTTPServer.request_queue_size, usual = 64, ThreadingHTTPServer.request_queue_size
    with ThreadingHTTPServer(("127.0.0.1", 0), Server) as server:
        ThreadingHTTPServer.request_queue_size = usual
        threading.Thread(target=server.serve_forever, daemon=True).start()
        urls = write(tmp_path / "in", "".join(f"http://127.0.0.1:{server.server_port}/{n}\n" for n in range(2000)))
        found = pairs(run(source, urls, "--workers", 8).stdout)
        server.shutdown()
    assert Counter(requests) == Counter(f"/{n}" for n in range(2000))
    assert [path for path, _ in found] == list(map(str, range(2000)))
    assert len({worker for _, worker in found}) == 8


APPEND = 'with open(os.environ["LOG"], "a") as log: print("once", file=log)'
PAUSING = """
    import ctypes, logging, multiprocessing, sqlite3, subprocess, tempfile, threading

    def append():
        {append}

    class Job(MRJob):
        def mapper(self, _, line):
            {action}
            if jobconf_from_env("mapreduce.task.attempt.id").endswith("_0"):
                time.sleep({pause})
            yield line, 1
"""


@pytest.mark.parametrize(
    "action",
    [
        "append()",
        "os.system('echo once >> $LOG')",
        "(thread := threading.Thread(target=append)).start(); thread.join()",
        "(child := multiprocessing.get_context('fork').Process(target=append)).start(); child.join()",
        "(child := multiprocessing.get_context('spawn').Process(target=os.system, args=['echo once >> $LOG'])).start()",
        "c = ctypes.CDLL(None); c.write(c.open(os.environb[b'LOG'], os.O_WRONLY | os.O_APPEND), b'once\\n', 5)",
    ],
)
def test_a_silent_task_is_not_copied_once_it_has_had_an_effect(run, seen, tmp_path, action):
    (tmp_path / "log").touch()
    done = run(PAUSING.format(append=APPEND, action=action, pause=1.6), stdin=b"x\n")
    assert (counts(done.stdout), seen.log()) == ({"x": 1}, ["once"])
    assert len(seen("attempt_started")) == len(seen("effects_granted")) == 1
    assert [promise for _, promise in seen.notices()] == ["mapreduce.map.speculative=true"]


def test_a_hung_task_that_only_logs_and_computes_is_rescued(run, seen, tmp_path):
    harmless = [
        "logging.basicConfig(filename=os.environ['LOG']); logging.error('x')",
        "file = tempfile.NamedTemporaryFile(); tempfile.TemporaryDirectory().cleanup()",
        "open(os.devnull, 'w'), open(__file__).read(), sqlite3.connect(':memory:')",
        "open('own', 'w').close(); os.remove('own'); os.makedirs(os.path.dirname(__file__), exist_ok=True)",
        "import uuid, asyncio, ssl",
    ]
    done = run(PAUSING.format(append="pass", action="; ".join(harmless), pause=600), stdin=b"x\n")
    assert counts(done.stdout) == {"x": 1}
    assert not seen("effects_granted") and not seen.notices()


def test_a_spill_is_no_effect(run, seen):
    source = """
        class Job(MRJob):
            def mapper(self, _, line):
                yield from ((line, f"{number:0100000d}") for number in range(600))

            def reducer(self, key, values):
                yield key, sum(1 for _ in values)
    """
    assert counts(run(source, "--worker-memory=128M", stdin=b"x").stdout) == {"x": 600}
    assert not seen("effects_granted") and not seen.notices()


def test_a_job_may_promise_that_its_effects_can_be_repeated(run, seen):
    run(
        PAUSING.format(append=APPEND, action="append()", pause=600),
        "--",
        "-Dmapreduce.map.speculative=true",
        stdin=b"x",
    )
    assert seen.log() == ["once", "once"]


def test_a_retry_after_a_failure_repeats_the_effect_as_on_hadoop(run, seen):
    action = "append(); assert not jobconf_from_env('mapreduce.task.attempt.id').endswith('_0')"
    assert counts(run(PAUSING.format(append=APPEND, action=action, pause=0), stdin=b"x").stdout) == {"x": 1}
    assert seen.log() == ["once", "once"]


def test_the_only_reducer_keeps_the_file_that_it_wrote(run, seen, tmp_path):
    source = """
        class Job(MRJob):
            def mapper(self, _, line):
                yield line, 1

            def reducer_init(self):
                self.file = open(os.environ["LOG"], "w")

            def reducer(self, key, ones):
                print(key, file=self.file)

            def reducer_final(self):
                self.file.close()
                time.sleep(1.6)
    """
    run(source, numbers(tmp_path / "in", 2000))
    assert seen.log() == [f"{n:012d}" for n in range(2000)]
    assert seen.notices() == [("line 12 of job.py changes a file", "mapreduce.reduce.speculative=true")]


LAZY_FILE = """
    class Job(MRJob):
        file = None

        def mapper(self, _, line):
            if int(line) % {every} == 0:
                self.file = self.file or open(os.environ["LOG"], "w")
                print(line, file=self.file)
"""


@pytest.mark.parametrize("every", [1, 5000])
def test_a_file_that_is_opened_on_first_use_is_opened_once(run, seen, tmp_path, every):
    lines = numbers(tmp_path / "in", 40_000).read_text().split()
    run(LAZY_FILE.format(every=every), tmp_path / "in")
    assert seen.log() == [line for line in lines if int(line) % every == 0]


def test_state_in_an_object_that_steps_made_is_noticed(run, tmp_path):
    source = """
        class Numbering:
            count = 0

            def mapper(self, _, line):
                self.count += 1
                yield self.count, 1

        class Job(MRJob):
            def steps(self):
                return [MRStep(mapper=Numbering().mapper)]
    """
    assert len(counts(run(source, numbers(tmp_path / "in", 20_000)).stdout)) == 20_000


def test_state_in_a_helper_of_an_installed_job_is_noticed(tmp_path):
    write(package := tmp_path / "site-packages" / "ours" / "__init__.py", "")
    write(package.with_name("ids.py"), "last = 0\ndef next_id():\n    global last\n    last += 1\n    return last")
    write_job(package.parent, "from ours import ids\nclass Job(MRJob):\n def mapper(self, *_): yield ids.next_id(), 1")
    environment = os.environ | {"PYTHONPATH": str(package.parents[1])}
    assert len(counts(grass("run", "ours.job", numbers(tmp_path / "in", 20_000), env=environment).stdout)) == 20_000


def test_a_socket_that_is_opened_on_first_use_is_opened_once(run, seen, tmp_path):
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        source = f"""
            import socket

            class Job(MRJob):
                is_announced = False

                def mapper(self, _, line):
                    if not self.is_announced:
                        with socket.socket(type=socket.SOCK_DGRAM) as client:
                            time.sleep(0.2)
                            client.sendto(b"hello", {server.getsockname()})
                    self.is_announced = True
        """
        run(source, numbers(tmp_path / "in", 20_000))
        server.sendto(b"end", server.getsockname())
        assert [server.recv(9), server.recv(9)] == [b"hello", b"end"]
    assert seen.notices()[0][0].endswith("of job.py uses the network")


@pytest.mark.parametrize("on_error", ["self.errors += 1", "FAILED.append(line)", "remembered(line)"])
def test_effects_are_not_shared_out_where_the_code_shows_state_to_come(run, seen, tmp_path, on_error):
    source = f"""
        import functools
        FAILED, remembered = [], functools.cache(lambda line: line)

        class Job(MRJob):
            errors = 0

            def mapper(self, _, line):
                {APPEND}
                time.sleep(0.02)
                if line == "9":
                    {on_error}
    """
    run(source, write(tmp_path / "in", "".join(f"{n}\n" for n in range(20))))
    assert len(seen.log()) == 20 and len(seen.winners("map")) == 1


def test_a_stray_print_does_not_reach_the_combiner(run, tmp_path):
    source = """
        class Job(MRJob):
            def mapper(self, _, line):
                print("reading", line)
                return [(line, 1)] if line == "b" else []

            def combiner(self, key, ones):
                yield key, sum(ones)

            reducer = combiner
    """
    assert counts(run(source, write(tmp_path / "in", "a\nb\n"), "--split-size", 2).stdout) == {"b": 1}


def test_state_that_appears_after_shared_effects_fails_the_job_with_the_remedy(run, tmp_path):
    source = f"""
        class Job(MRJob):
            def mapper(self, _, line):
                {APPEND}
                time.sleep(0.02)
                if line == "60":
                    setattr(self, "is_past_it", True)
    """
    lines = write(tmp_path / "in", "".join(f"{n}\n" for n in range(120)))
    error = run(source, lines, "-o", tmp_path / "out", status=1).stderr
    assert "self.is_past_it changes after" in error and "--split-size" in error
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("how", ["file", "descriptor"])
def test_what_the_caller_has_open_is_written_once_and_whole(tmp_path, how):
    with open(tmp_path / "log", "w") as log:
        print("header", file=log, flush=how == "descriptor")
        target = log if how == "file" else log.fileno()

        class Job(MRJob):
            def mapper(self, _, line):
                print(line, file=target) if how == "file" else os.write(target, b"x\n")
                time.sleep(1.6)

        run_job(Job, write(tmp_path / "in", "x"))
    assert (tmp_path / "log").read_text() == "header\nx\n"


def test_a_deadlines_pilots_and_rehearsals_stop_at_their_first_effect(run, seen, tmp_path):
    source = """
        def note(text):
            with open(os.environ["LOG"], "a") as log:
                print(text, file=log)

        class Job(MRJob):
            def mapper(self, _, line):
                note(f"map {line}")
                time.sleep(0.01)
                yield line, 1

            def reducer(self, key, ones):
                note(f"reduce {key}")
                yield key, sum(ones)
    """
    found = counts(run(source, numbers(tmp_path / "in", 3000), "--deadline", "8s").stdout)
    assert {"pilot", "rehearsal"} <= {line["kind"] for line in seen("stage_added")}
    assert max(Counter(seen.log()).values()) == 1
    assert {line.split()[1] for line in seen.log() if line.startswith("reduce")} == set(found)


@pytest.mark.parametrize("bound", [["--coverage", "50%"], ["--coverage", "50%", "--estimate"]])
def test_a_bounded_job_with_state_reads_whole_files(run, seen, tmp_path, bound):
    for number in range(10):
        numbers(tmp_path / "in" / str(number), 101)
    ((_, rows),) = pairs(run(SKIPS_HEADER, tmp_path / "in", *bound).stdout)
    assert rows["estimate"] == 1000 if "--estimate" in bound else rows % 100 == 0


def test_an_estimate_refuses_a_reducer_with_an_effect_before_it_has_one(run, tmp_path):
    source = f"""
        class Job(MRJob):
            def mapper(self, _, line):
                yield "rows", 1

            def reducer(self, key, ones):
                {APPEND}
                yield key, sum(ones)
    """
    assert "changes a file" in run(source, numbers(tmp_path / "in", 999), "--max-error", "5%", status=1).stderr
    assert not (tmp_path / "log").exists()


@pytest.mark.parametrize(
    ("body", "output", "logged"),
    [
        ("print(line)", b"a\nb\n", False),
        ("os.system(f'echo {line}')", b"a\nb\n", False),
        ("print(line); yield from ()", b"", True),
        ("print(line); self.stdout.write(b'x\\n')", b"x\nx\n", True),
        ("print(line); return [(1, 2)] if line == 'a' else None", b"1\t2\n", True),
    ],
)
def test_print_is_output_where_there_is_no_other(run, tmp_path, body, output, logged):
    source = f"print('a banner')\nclass Job(MRJob):\n    def mapper(self, _, line): {body}"
    done = run(source, write(tmp_path / "in", "a\nb\n"), "--split-size", 2)
    assert (done.stdout, "] a\n" in done.stderr) == (output, logged)


def test_a_file_left_in_the_working_folder_is_named_and_temporary_files_go(run, tmp_path):
    source = """
        import tempfile

        class Job(MRJob):
            def mapper(self, _, line):
                open("report.txt", "w").close()
                yield tempfile.mkstemp()[1], os.environ["TMPDIR"]
    """
    done = run(source, "--", "-q", stdin=b"x")
    ((file, folder),) = pairs(done.stdout)
    assert "left report.txt in" in done.stderr
    assert os.path.dirname(file) == folder and not os.path.exists(folder)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("ids.counted()", "ids.last"),
        ("drawn()", "ids.numbers"),
        ("ids.listed()", "ids.seen"),
        ("ids.cached()", None),
        ("ids.lazy()", None),
    ],
)
def test_state_that_a_librarys_function_keeps_is_noticed(run, seen, tmp_path, monkeypatch, call, cause):
    library = """import itertools
last, numbers, seen, _cache = 0, itertools.count(), [], {}
def counted(): global last; last += 1; return last
def drawn(): return next(numbers)
def listed(): seen.append(1); return len(seen)
def cached(): return _cache.setdefault(1, 1)
table = None
def lazy(): global table; table = table or {1: 1}; return table[1]
"""
    monkeypatch.setenv("PYTHONPATH", str(write(tmp_path / "site-packages/ids.py", library).parent))
    source = f"import ids\nfrom ids import drawn\nclass Job(MRJob):\n def mapper(self, *_): yield {call}, 1"
    assert len(set(pairs(run(source, numbers(tmp_path / "in", 20_000)).stdout))) == (20_000 if cause else 1)
    assert [found for found, _ in seen.notices()] == ([f"{cause} changes"] if cause else [])


@pytest.mark.parametrize(
    ("top", "action", "is_an_effect"),
    [
        ("from pyarrow.parquet import write_table", "write_table(table, os.environ['LOG'])", True),
        ("", "from pyarrow import csv; csv.write_csv(table, output_file=os.environ['LOG'])", True),
        ("", "from pyarrow import parquet; parquet.write_table(table, 'own'); os.remove('own')", False),
    ],
)
def test_a_file_that_pyarrow_writes_in_one_call_is_announced(run, seen, top, action, is_an_effect):
    run(f"""import pyarrow; {top}
class Job(MRJob):
    def mapper(self, _, line): table = pyarrow.table({{"a": [1]}}); {action}""", stdin=b"x")  # fmt: skip
    assert [cause for cause, _ in seen.notices()] == (["line 8 of job.py changes a file"] if is_an_effect else [])


@pytest.mark.parametrize(
    ("top", "action", "library"),
    [
        ("import kiwisolver", "pass", "kiwisolver"),
        ("", "import kiwisolver", "kiwisolver"),
        ("import cramjam, lz4.block, msgspec, psutil, xxhash, zstandard", "pass", None),
        ("import ctypes", "ctypes.CDLL(None).getpid()", "ctypes"),
        ("import numpy.random", "import zlib, sqlite3", None),
    ],
)
def test_without_proc_an_unknown_compiled_library_counts_as_an_effect(
    run, seen, tmp_path, monkeypatch, top, action, library
):
    write(tmp_path / "site/sitecustomize.py", "from yarn_grass.pool import effects; effects.HAS_PROC = False")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    source = f"""
        {top}
        class Job(MRJob):
            def mapper(self, _, line): {action}
    """
    run(source, stdin=b"x")
    assert [cause.split()[0] for cause, _ in seen.notices()] == ([library] if library else [])
    assert len(seen("effects_granted")) == bool(library)
