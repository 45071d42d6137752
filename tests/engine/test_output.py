import datetime
import gzip
import json
import os
import sys
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from mrjob.compat import jobconf_from_env
from mrjob.job import MRJob
from mrjob.protocol import JSONValueProtocol, PickleProtocol
from mrjob.step import MRStep, StepFailedException

import yarn_grass
from tests.running import grass, run_job, write, write_job
from yarn_grass.engine.task.formats import output
from yarn_grass.errors import UsageError
from yarn_grass.storage.partitions import partition_folder, partition_values

DAY, NOON = datetime.date(2026, 1, 5), datetime.datetime(2026, 1, 5, 12)


def run_into(out, job_class, *arguments, **options):
    with yarn_grass.make_runner(job_class([*map(str, arguments), "-o", str(out)]), **options) as runner:
        runner.run()
    return sorted(str(file.relative_to(out)) for file in out.rglob("[!._]*") if file.is_file())


def written(tmp_path, tasks, *arguments, **options):
    """Each task yields its own pairs."""

    class Job(MRJob):
        OUTPUT_PROTOCOL = JSONValueProtocol

        def mapper(self, _, line):
            return [each if isinstance(each, tuple) else (None, each) for each in tasks[int(line)]]

    file = write(tmp_path / "in", "".join(f"{n}\n" for n in range(len(tasks))))
    return run_into(tmp_path / "out", Job, file, *arguments, **{"split_size": 2, "output_format": "parquet", **options})


@pytest.mark.parametrize("split_size", [2, "whole"])
def test_all_parts_have_the_one_schema_that_holds_every_row(tmp_path, split_size, monkeypatch):
    monkeypatch.setattr(output, "_MOST_HELD_BYTES", 0)
    tasks = [
        [{"n": 1, "late": None, "cost": Decimal("1.5"), "inner": {"a": 1}, "tags": []}, {"extra": DAY}],
        [],
        [{"late": "x", "n": 2.5, "cost": Decimal("100.25"), "inner": {"b": "y"}, "tags": ("t",)}],
    ]
    parts = written(tmp_path, tasks, split_size=split_size)
    assert len({pq.read_schema(tmp_path / "out" / part) for part in parts}) == 1
    assert duckdb.sql(f"SELECT n, late, cost, \"inner\", tags, extra FROM '{tmp_path}/out/*.parquet'").fetchall() == [
        (1, None, Decimal("1.5"), {"a": 1, "b": None}, [], None),
        (None, None, None, None, None, DAY),
        (2.5, "x", Decimal("100.25"), {"a": None, "b": "y"}, ["t"], None),
    ]


@pytest.mark.parametrize("in_one_task", [True, False])
@pytest.mark.parametrize(
    "values",
    [
        (1, "a"),
        (DAY, NOON),
        ("a", b"a"),
        (0.5, True),
        (NOON, 1.5),
        (datetime.timedelta(1), 1),
        (2**53 + 1, 0.5),
        (Decimal("0.1"), 0.5),
        ([DAY], [NOON]),
        (["a"], [b"a"]),
        (NOON, NOON.replace(tzinfo=datetime.timezone.utc)),
    ],
    ids=str,
)
def test_values_that_no_one_type_holds_are_refused(tmp_path, values, in_one_task):
    rows = [{"cell": value} for value in values]
    with pytest.raises(StepFailedException, match=r"(?s)cell.* Yield values of one type"):
        written(tmp_path, [rows] if in_one_task else [[row] for row in rows])
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("pair", "options", "message"),
    [
        (("word", 3), {}, "need a dict for each value"),
        (("word", {"n": 3}), {}, "the key 'word' would be lost"),
        ({"n": 3}, {"partition_by": "dt"}, "no 'dt' to partition by"),
        ({"dt": 3}, {"partition_by": "dt"}, "needs a column that is not a partition's"),
        ({"dt": [3], "n": 1}, {"partition_by": "dt"}, "cannot name a folder"),
        ({"dt": "é" * 200, "n": 1}, {"partition_by": "dt"}, "over 255 bytes"),
    ],
)
def test_a_pair_that_is_no_row(tmp_path, pair, options, message):
    with pytest.raises(StepFailedException, match=message):
        written(tmp_path, [[pair]], **options)


def test_an_empty_dict_takes_the_fields_of_another_tasks(tmp_path):
    written(tmp_path, [[{"m": {}, "all": [{}]}], [{"m": {"k": 1}, "all": [{"k": 2}]}]])
    assert pq.read_table(tmp_path / "out").to_pylist() == [
        {"m": {"k": None}, "all": [{"k": None}]},
        {"m": {"k": 1}, "all": [{"k": 2}]},
    ]


def test_a_result_with_no_rows_says_so_and_is_empty_input(tmp_path, caplog):
    assert written(tmp_path, [[]]) == []
    assert "has no rows" in caplog.text

    class Job(MRJob):
        def mapper(self, _, row):
            yield None, row

    assert run_job(Job, tmp_path / "out", columns="n") == []


def test_a_reducer_may_use_its_dict_again_and_print(tmp_path):
    class Job(MRJob):
        def mapper(self, _, line):
            yield line, 1

        def reducer(self, word, _):
            row = {"word": word, "seen": []}
            for n in range(2):
                row["seen"].append(n)
                print("a log line")
                yield word, row

    codec = ["-Dmapreduce.output.fileoutputformat.compress=true", "-Dmapred.output.compression.codec=ZStandardCodec"]
    (part,) = run_into(tmp_path / "out", Job, write(tmp_path / "in", "a\n"), *codec, output_format="parquet")
    file = pq.ParquetFile(tmp_path / "out" / part)
    assert file.read().to_pylist() == [{"word": "a", "seen": [0]}, {"word": "a", "seen": [0, 1]}]
    assert (part, file.metadata.row_group(0).column(0).compression) == ("part-00000.parquet", "ZSTD")


@pytest.mark.parametrize(
    ("value", "folder"),
    [
        ("../a b=50%:é\n", "c=..%2Fa b%3D50%25%3Aé%0A"),
        (NOON, "c=2026-01-05 12%3A00%3A00"),
        (True, "c=true"),
        (0, "c=0"),
        ("", "c=__HIVE_DEFAULT_PARTITION__"),
        (None, "c=__HIVE_DEFAULT_PARTITION__"),
    ],
)
def test_a_partition_is_named_as_hive_names_it(value, folder):
    assert partition_folder("c", value) == folder
    if isinstance(value, str):
        assert partition_values(f"/t/{folder}/file=1") == {"c": value or None}


def test_partitions_are_replaced_as_a_whole_and_read_by_duckdb(tmp_path):
    first = [{"dt": DAY, "at": "a/b", "n": 1}, {"dt": "old", "at": None, "n": 2}]
    assert written(tmp_path, [first], partition_by="dt,at") == [
        "dt=2026-01-05/at=a%2Fb/part-00000.parquet",
        "dt=old/at=__HIVE_DEFAULT_PARTITION__/part-00000.parquet",
    ]
    written(tmp_path, [first[:1], first[:1]], partition_by=["dt", "at"], overwrite=True)
    assert duckdb.sql(f"SELECT n, dt, \"at\" FROM '{tmp_path}/out/*/*/*.parquet'").fetchall() == [(1, DAY, "a/b")] * 2
    with pytest.raises(UsageError, match="holds the input"):
        written(tmp_path, [], tmp_path / "out" / "dt=2026-01-05", overwrite=True)
    write(tmp_path / "out/dt=2026-01-05/notes.txt", "mine")
    with pytest.raises(UsageError, match=r"also holds dt=2026-01-05/notes\.txt"):
        written(tmp_path, [first], partition_by="dt", overwrite=True)


def test_partitioned_text_is_the_jobs_own_lines(tmp_path):
    codec = ["-Dmapreduce.output.fileoutputformat.compress=true", "-Dmapred.output.compression.codec=GzipCodec"]
    rows = [{"k": n % 2, "n": n} for n in range(3)]
    parts = written(tmp_path, [rows], *codec, output_format="text", partition_by="k")
    assert {part: gzip.decompress((tmp_path / "out" / part).read_bytes()) for part in parts} == {
        "k=0/part-00000.gz": b'{"k": 0, "n": 0}\n{"k": 0, "n": 2}\n',
        "k=1/part-00000.gz": b'{"k": 1, "n": 1}\n',
    }


def test_rows_cannot_be_printed_or_come_from_a_command(tmp_path):
    job = write_job(tmp_path, "class Job(MRJob):\n    def mapper(self, _, line): yield None, {}")
    assert "Name a folder for it with -o" in grass("run", job, "--output-format", "parquet", status=2).stderr
    job = write_job(tmp_path, "class Job(MRJob):\n    def reducer_cmd(self): return 'cat'")
    assert "ends in a command" in grass("run", job, "--partition-by", "dt", "-o", tmp_path / "o", status=2).stderr


def side_file(name, text=""):
    path = os.path.join(jobconf_from_env("mapreduce.task.output.dir"), name)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "a") as file:
        file.write(text)


def test_side_files_come_from_the_winning_attempts_and_go_with_their_result(tmp_path):
    class Job(MRJob):
        def mapper(self, _, line):
            attempt = jobconf_from_env("mapreduce.task.attempt.id").rpartition("_")[2]
            side_file(f"maps/{line}-{attempt}")
            assert attempt != "0"
            yield line, 1

        def reducer(self, line, _):
            side_file("index.txt", line)

    file, out = write(tmp_path / "in", "a\nb\n"), tmp_path / "out"
    for _ in range(2):
        found = run_into(out, Job, file, split_size=2, policy="none", overwrite=True)
        assert found == ["index.txt", "maps/a-1", "maps/b-1", "part-00000"]
    assert (out / "index.txt").read_text() == "ab"
    write(out / "maps/mine", "")
    with pytest.raises(UsageError, match="also holds maps/mine"):
        run_into(out, Job, file, overwrite=True)


def test_a_job_with_side_files_has_hadoops_tasks(tmp_path):
    class Job(MRJob):
        def mapper(self, _, line):
            if line.endswith("999"):
                side_file("found", f"{line} ")

    file = write(tmp_path / "in", "".join(f"{n}\n" for n in range(100_000)))
    assert run_into(tmp_path / "out", Job, file, workers=4) == ["found", "part-00000"]
    assert (tmp_path / "out/found").read_text().split() == [str(n) for n in range(999, 100_000, 1000)]


@pytest.mark.parametrize(
    ("name", "steps", "message"),
    [("same", 1, "Two files .* named same"), ("_SUCCESS", 1, "marker files"), ("x", 2, "before its last step")],
)
def test_side_files_are_not_lost_without_a_word(tmp_path, name, steps, message):
    class Job(MRJob):
        def steps(self):
            return [MRStep(mapper=lambda _, line: side_file(name))] * steps

    with pytest.raises(StepFailedException, match=message):
        run_job(Job, write(tmp_path / "in", "a\nb\n"), split_size=2)


def test_partitions_side_files_and_bad_records_come_home_from_yarn(cluster, tmp_path):
    source = """
    class Job(MRJob):
        def mapper(self, _, row):
            yield row["k"], 6 // row["n"]

        def reducer(self, k, numbers):
            with open(os.path.join(jobconf_from_env("mapreduce.task.output.dir"), f"{k}.txt"), "w") as file:
                file.write(k)
            yield None, {"k": k, "sum": sum(numbers) / 2 if k == "a" else sum(numbers)}
    """
    pq.write_table(pa.table({"k": list("abab"), "n": [1, 2, 0, 3]}), file := tmp_path / "in.parquet", row_group_size=2)
    command = ["run", write_job(tmp_path, source), write(tmp_path / "first", ""), file, "-o", out := tmp_path / "out"]
    command += ["--on=yarn", "--output-format=parquet", "--partition-by=k", "--skip-bad-records=1"]
    grass(*command, "--python", sys.executable, "--", "-Dmapreduce.job.reduces=2")
    assert duckdb.sql(f"SELECT k, sum FROM '{out}/*/*.parquet' ORDER BY k").fetchall() == [("a", 3), ("b", 5)]
    assert len({pq.ParquetFile(part).schema_arrow for part in out.glob("*/*")}) == 1
    assert [(out / f"{k}.txt").read_text() for k in "ab"] == ["a", "b"]
    (saved,) = tmp_path.glob(".skipped-*/*")
    assert json.loads(saved.read_text())["record"] == {"k": "a", "n": 0}


@pytest.mark.parametrize("split_size", [None, "whole"])
@pytest.mark.parametrize("shuffles", [False, True])
def test_a_map_that_is_passed_through_stays_a_map(tmp_path, shuffles, split_size):
    class Job(MRJob):
        INTERNAL_PROTOCOL = PickleProtocol

        def steps(self):
            return [MRStep(mapper=self.same, reducer=self.each if shuffles else None)]

        def same(self, key, row):
            yield key, row

        def each(self, key, rows):
            return ((key, row) for row in rows)

    tables = [
        "MAP {}::MAP(INT, TEXT) AS m, NULL::STRUCT(l MAP(TEXT, MAP(TEXT, INT))[]) AS s",
        "MAP {1: 'a', 2: NULL} AS m, {'l': [MAP {'x': MAP {'p': 1}}, MAP {'y': MAP {'q': 2}}]} AS s",
        "MAP {3: 'c'} AS m, {'l': [MAP {}::MAP(TEXT, MAP(TEXT, INT))]} AS s",
    ]
    (tmp_path / "in").mkdir()
    for number, columns in enumerate(tables):
        duckdb.sql(f"SELECT {number} AS n, {columns}").write_parquet(f"{tmp_path}/in/{number}.parquet")
    run_into(tmp_path / "out", Job, tmp_path / "in", output_format="parquet", split_size=split_size)
    given, made = (duckdb.sql(f"FROM '{tmp_path}/{name}/*.parquet' ORDER BY n").fetchall() for name in ("in", "out"))
    assert made == given
