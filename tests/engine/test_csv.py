import gzip

import duckdb
import pytest
from mrjob.job import MRJob
from mrjob.step import StepFailedException

from tests.running import grass, pairs, run_job, write, write_job
from yarn_grass.errors import UsageError


class Rows(MRJob):
    def mapper(self, key, row):
        yield key, row


def rows(*inputs, **options):
    return [row for _, row in run_job(Rows, *inputs, format="csv", **options)]


@pytest.mark.parametrize("split_size", [None, 5000])
def test_what_duckdb_writes(tmp_path, split_size):
    note = """repeat('a "b",' || chr(10), i % 4) || 'é' AS note"""
    table = duckdb.sql(f"SELECT i::text AS id, {note} FROM range(20000) t(i)")
    table.write_csv(str(tmp_path / "in.csv"))
    assert rows(tmp_path / "in.csv", split_size=split_size) == table.arrow().read_all().to_pylist()


def test_each_file_has_its_own_header_encoding_aside_and_its_folders_columns(tmp_path):
    write(tmp_path / "t/dt=1/a.csv", "x,y\n1,2\n")
    write(tmp_path / "t/dt=2/b.csv.gz", gzip.compress(b"Title\ny;x\n3;4\n"))
    assert rows(tmp_path / "t") == [{"x": "1", "y": "2", "dt": "1"}, {"y": "3", "x": "4", "dt": "2"}]
    assert rows(tmp_path / "t", columns=["dt", "y"]) == [{"dt": "1", "y": "2"}, {"dt": "2", "y": "3"}]
    with pytest.raises(UsageError, match=r"no?.* has the column 'dtt'\. Did you mean dt"):
        rows(tmp_path / "t", columns="x,dtt")


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252", "shift_jis"])
def test_an_encoding_that_is_named(tmp_path, encoding):
    word = "表" if encoding == "shift_jis" else "€"
    file = write(tmp_path / "in.csv", (f"a\t{word}\r\n" + f'1\t"{word}\n"\r\n' * 9).encode(encoding))
    assert rows(file, encoding=encoding, split_size=10) == [{"a": "1", word: f"{word}\n"}] * 9


def test_the_command_names_a_title_and_takes_a_delimiter(tmp_path):
    job = write_job(tmp_path, "class Job(MRJob):\n    def mapper(self, _, row): yield row['a,b'], row['c']")
    done = grass("run", job, "--format", "csv", "--delimiter", ":", stdin=b"Report\na,b:c\n1,2:3\n")
    assert pairs(done.stdout) == [("1,2", "3")]
    assert "has 1 line above its header" in done.stderr


def test_an_error_names_the_row(tmp_path):
    class Job(MRJob):
        def mapper(self, _, row):
            yield None, int(row["n"])

    with pytest.raises(StepFailedException, match=r"in\.csv at offset 10, on the line 'y,two'"):
        run_job(Job, write(tmp_path / "in.csv", "a,n\nx,1\n\n\ny,two\n"), format="csv")


def test_a_command_cannot_be_given_rows(tmp_path):
    class Job(MRJob):
        def mapper_cmd(self):
            return "cat"

    with pytest.raises(UsageError, match="--format csv needs a mapper"):
        run_job(Job, write(tmp_path / "in.csv", "a\n"), format="csv")


def test_titles_are_mentioned_once_for_a_file_however_late_it_comes(tmp_path):
    for number in range(14):
        write(tmp_path / f"in/{number:02d}.csv", ("Report\n" if number in (2, 12) else "") + "a,n\nx,1\n")
    done = grass("run", "csvsum", tmp_path / "in", "--", "--sum=n")
    assert pairs(done.stdout) == [("total", 14)]
    assert [done.stderr.count(f"{number:02d}.csv") for number in (2, 11, 12)] == [1, 0, 1]
