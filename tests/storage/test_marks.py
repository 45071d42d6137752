"""A result's marks, as other programs and later jobs meet them."""

import json
import os

import pytest
from mrjob.job import MRJob

import yarn_grass
from tests.bounded_jobs import partial_result
from tests.running import counts, grass, write
from tests.sample_jobs import TEXT
from yarn_grass.storage.commit import is_committed_by, partial_inputs, read_partial
from yarn_grass.storage.local import LocalLocation
from yarn_grass.storage.patterns import find_files

SUCCESS_VERSION_1 = '{"format": "yarn-grass-output", "version": 1, "run": "17ab"}\n'
PARTIAL = '{"format": "yarn-grass-partial", "version": 1, "run": "17ab", "coverage": 0.25}\n'


class Lines(MRJob):
    def mapper(self, _, line):
        yield "lines", 1

    def reducer(self, key, ones):
        yield key, sum(ones)


def partial_folder(folder, mark=PARTIAL):
    for name, content in {"_PARTIAL": mark, "part-00000": "a\n", "part-00001": TEXT, "x/part-r-00000": "c\n"}.items():
        write(folder / name, content)
    return folder


def test_a_reader_of_every_file_in_a_result_finds_only_its_lines(tmp_path):
    grass("run", "wordcount", "-o", tmp_path / "out", stdin=b"a b\n")
    assert (tmp_path / "out" / "_SUCCESS").exists()
    assert b"".join(file.read_bytes() for file in sorted((tmp_path / "out").iterdir())) == b'"a"\t1\n"b"\t1\n'
    job = Lines(["-r", "inline", str(tmp_path / "out")])
    with job.make_runner() as runner:
        runner.run()
        assert list(job.parse_output(runner.cat_output())) == [("lines", 2)]


@pytest.mark.parametrize(("name", "mark"), [("_SUCCESS", SUCCESS_VERSION_1), ("_PARTIAL", PARTIAL)])
def test_a_folder_of_version_1_still_names_its_run_and_its_mark_is_not_data(tmp_path, name, mark):
    files = write(tmp_path / name, mark), write(tmp_path / "part-00000", "a\n")
    folder = LocalLocation.of(tmp_path)
    assert is_committed_by(folder, "17ab") and not is_committed_by(folder, "another")
    assert bool(read_partial(folder)) == (name == "_PARTIAL")
    assert counts(grass("run", "wordcount", *files).stdout) == {"a": 1}


@pytest.mark.parametrize("name", ["top/out", "top", "top/*/part-*", "top/out/part-00001", "top/out/x", "link"])
def test_a_partial_input_is_known_however_it_is_named(tmp_path, name):
    folder = partial_folder(tmp_path / "top" / "out")
    (tmp_path / "link").symlink_to(folder / "part-00001")
    assert partial_inputs(find_files(LocalLocation.of(tmp_path / name))) == [{"folder": str(folder), "coverage": 0.25}]


def test_a_stray_mark_does_not_taint_other_data_beneath_it(tmp_path):
    write(tmp_path / "_PARTIAL", PARTIAL)
    assert partial_inputs(find_files(LocalLocation.of(write(tmp_path / "books" / "a.txt", "a")))) == []


@pytest.mark.parametrize("mark", ["", "[", "[1]", '{"coverage": "half"}', '{"coverage": null}', '{"coverage": NaN}'])
def test_a_mark_that_gives_no_coverage_still_makes_the_output_partial(tmp_path, mark):
    with yarn_grass.make_runner(Lines([str(partial_folder(tmp_path / "in", mark))])) as runner:
        runner.run()
        assert runner.partial()["coverage"] is None


def test_output_made_from_partial_input_is_partial_down_the_chain(tmp_path):
    whole = write(tmp_path / "whole", "z\n")
    done = grass("run", "wordcount", partial_folder(tmp_path / "in"), whole, "-o", tmp_path / "out", "--", "-q")
    assert "This result is PARTIAL" in done.stderr
    found, mark = partial_result(tmp_path / "out")
    assert (found["z"], mark["coverage"], mark["bound"], mark["left_out"]) == (
        1,
        0.25,
        {"reached": "partial_input"},
        [],
    )
    with yarn_grass.make_runner(Lines([str(tmp_path / "out"), "-o", str(tmp_path / "next")])) as runner:
        runner.run()
        assert runner.partial() == json.loads((tmp_path / "next" / "_PARTIAL").read_bytes())
        assert runner.partial()["partial_inputs"] == [{"folder": str(tmp_path / "out"), "coverage": 0.25}]
    assert "_SUCCESS" not in os.listdir(tmp_path / "next")


def test_a_part_of_a_partial_result_that_is_sent_with_the_job_makes_its_result_partial(tmp_path):
    (part, *_) = partial_folder(tmp_path / "in").glob("part-*")
    grass("run", "wordcount", write(tmp_path / "whole", "z\n"), "-o", tmp_path / "out", "--", "--files", part)
    assert partial_result(tmp_path / "out")[1]["coverage"] == 0.25


@pytest.mark.parametrize("bound", [["--coverage", "50%"], ["--deadline", "4m"]])
def test_a_runs_own_bounds_combine_with_its_inputs(tmp_path, bound):
    options = ["-o", tmp_path / "out", "--split-size", 1000, "--workers", 1, *bound]
    done = grass("run", "wordcount", partial_folder(tmp_path / "in"), *options)
    mark = partial_result(tmp_path / "out")[1]
    read = 1 - sum(gap["end"] - gap["start"] for gap in mark["left_out"]) / mark["input_size"]
    assert (read < 1) == ("--coverage" in bound)
    assert (mark["own_coverage"], mark["coverage"]) == pytest.approx((read, read / 4))
    assert "exact" not in done.stderr
