import gzip
import io
import re
import tracemalloc

import numpy as np
import pytest

from tests.running import write
from yarn_grass.config.units import MIB
from yarn_grass.errors import YarnGrassError
from yarn_grass.storage.local import LocalLocation
from yarn_grass.training.dataset import DataOptions, prepare

CLEAN = "width,height,kind\n1.5,20,a\n2.5,-30.25,b\n3,1e3,a\n"


def read(folder, content, name="data.csv", model="logistic", **how):
    (scratch := folder / "scratch").mkdir(exist_ok=True)
    data = prepare(LocalLocation.of(write(folder / name, content)), DataOptions(model, **how), scratch)
    features = (data.rows[:, :-1] * data.scales + data.means).round(9).tolist()
    targets = [data.classes[int(each)] if data.classes else each for each in data.rows[:, -1]]
    return data.features, sorted(zip(features, targets, strict=True))


def npz(**arrays):
    np.savez(file := io.BytesIO(), **arrays)
    return file.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        "Sizes,,\n,,\n" + CLEAN.replace("\n", "\n,,\n"),
        "Sizes of doors, 2024\n\n" + CLEAN,
        "Report,2024\n,,Printed\n" + CLEAN,
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("kind", "kind,,").replace(",b", ', "b",'),
        CLEAN.replace("3,1e3", "width,height,kind\n3,1e3"),
        '"","width","height","kind"\n"1",1.5,20,"a"\n"2",2.5,-30.25,"b"\n"3",3,1e3,"a"',
    ],
)
def test_a_csv_as_spreadsheets_save_it(tmp_path, content):
    rows = [([1.5, 20], "a"), ([2.5, -30.25], "b"), ([3, 1000], "a")]
    assert read(tmp_path, content) == (["width", "height"], rows)


def test_gzip_and_another_encoding(tmp_path):
    clean = read(tmp_path, CLEAN)
    assert read(tmp_path, CLEAN, target="KIND") == clean
    assert read(tmp_path, gzip.compress(CLEAN.encode()), "data.csv.gz") == clean
    assert read(tmp_path, CLEAN.encode("utf-16"), encoding="utf-16") == clean
    assert read(tmp_path, CLEAN.encode("utf-8-sig"), encoding="utf-8") == clean


def test_without_a_header_columns_go_by_their_numbers(tmp_path):
    assert read(tmp_path, "1,5,7\n2,6,8\n", model="linear", target="1") == (["2", "3"], [([5, 7], 1), ([6, 8], 2)])


def test_a_title_may_stand_over_rows_with_no_header(tmp_path):
    assert read(tmp_path, "Sizes\n1,5\n2,6\n", model="linear") == (["1"], [([1], 5), ([2], 6)])


@pytest.mark.parametrize("start", ["", "\ufeff", "Sizes\n\n", "sep=,\n"])
@pytest.mark.parametrize("first", ["a,,", "a,,\n,,", "a,NA,?", "a,,\nb,,", "a,1,\n"])
@pytest.mark.parametrize("rest", ["a,1,2\nb,3,4\nb,5,7\n", "a,red,big\nb,red,big\nb,blue,big\n"])
def test_a_sparse_first_row_is_neither_a_title_nor_a_header(tmp_path, start, first, rest):
    rows = read(tmp_path, f"{start}{first}\n{rest}", target="1")[1]
    assert sorted(kind for _, kind in rows) == sorted(re.findall("^[ab]", f"{first}\n{rest}", re.MULTILINE))


def test_a_first_row_that_may_be_a_title_or_a_row_is_refused(tmp_path):
    with pytest.raises(YarnGrassError, match="line 1, column 3: the target is missing"):
        read(tmp_path, "Sizes,,\n1,2,3\n4,5,6\n7,8,9\n", model="linear")
    with pytest.raises(YarnGrassError, match="line 1: no other row has the class 'Sizes'"):
        read(tmp_path, "Sizes,,\na,2,3\nb,5,6\na,8,9\n", target="1")


def test_a_target_may_be_named_for_one_of_its_classes(tmp_path):
    assert read(tmp_path, "x,spam\n1,spam\n2,ham\n") == (["x"], [([1], "spam"), ([2], "ham")])
    assert len(read(tmp_path, "colour,poisonous\n" + "red,poisonous\nbrown,edible\n" * 3)[1]) == 6


def test_a_table_of_text_alone_may_have_no_header(tmp_path):
    features, rows = read(tmp_path, "red,big,a\nred,small,b\nblue,big,a\n")
    assert (features, len(rows)) == (["1=blue", "1=red", "2=big", "2=small"], 3)


@pytest.mark.parametrize("size", [1, 7, 30])
def test_rows_and_their_lines_do_not_depend_on_where_batches_end(tmp_path, monkeypatch, size):
    content = "Title\r\nx,y\r\n" + '1,"é ""a""\r\nb"\r\n\r\n2,c\r\n' * 5
    whole = read(tmp_path, content)
    monkeypatch.setattr("yarn_grass.storage.local.CHUNK_BYTES", size)
    monkeypatch.setattr("yarn_grass.training.text_files._BATCH_BYTES", size)
    monkeypatch.setattr("yarn_grass.training.text_files._BATCH_BYTES_A_COLUMN", 0)
    assert read(tmp_path, content) == whole == (["x"], [([1], 'é "a"\r\nb')] * 5 + [([2], "c")] * 5)
    with pytest.raises(YarnGrassError, match="line 23, column 1"):
        read(tmp_path, content + "x,c")


def test_a_header_may_be_very_long(tmp_path):
    names = [letter * 100_000 for letter in "abcdefg"]
    content = ",".join([*names, "y"]) + "\n" + "1," * 7 + "a\n" + "2," * 7 + "b\n"
    assert read(tmp_path, content) == (names, [([1] * 7, "a"), ([2] * 7, "b")])


def test_the_numbers_that_pandas_gives_as_names_are_a_header(tmp_path):
    assert len(read(tmp_path, "0,1,2,y\n5,6,7,a\n8,9,1,b\n")[1]) == 2
    assert read(tmp_path, "2019,2020\n5,6\n8,9\n", model="linear", target="2020")[0] == ["2019"]


def test_a_class_is_the_same_however_its_number_is_written(tmp_path):
    file = write(tmp_path / "data.csv", "x,y\n1,1\n2,1.000e+00\n3,10\n4,2\n5,.5\n6,0\n7,-0.0\n")
    assert prepare(LocalLocation.of(file), DataOptions("logistic"), tmp_path).classes == ["0", "0.5", "1", "2", "10"]


def test_a_decimal_comma_may_first_show_late(tmp_path, monkeypatch):
    monkeypatch.setattr("yarn_grass.storage.local.CHUNK_BYTES", 50)
    monkeypatch.setattr("yarn_grass.training.text_files._BATCH_BYTES", 50)
    monkeypatch.setattr("yarn_grass.training.text_files._BATCH_BYTES_A_COLUMN", 0)
    rows = read(tmp_path, "x;y\n1,234;a\n" + "2;a\n" * 300 + "2,5;b\n")[1]
    assert (rows[0], rows[-1]) == (([1.234], "a"), ([2.5], "b"))


@pytest.mark.parametrize(
    ("content", "how", "message"),
    [
        (CLEAN + "\n4,b\n", {}, "line 6: 2 columns, and not 3"),
        (CLEAN + "4,5,b,6\n", {}, "line 5: 4 columns, and not 3"),
        (CLEAN + "4,tall,b\n", {}, r"line 5, column 2 \(height\): 'tall'"),
        (CLEAN + "inf,5,b\n", {}, r"line 5, column 1 \(width\): 'inf'"),
        (CLEAN + "1e999,5,b\n", {}, "line 5, column 1"),
        (CLEAN + '"1\n2",5,b\n', {}, "line 5, column 1"),
        (CLEAN + '4,5,"b\nc"\nx,5,b\n', {}, "line 7, column 1"),
        (CLEAN + '4,5,"b\n6,7,"a"\n', {}, "line 5.*quotes"),
        (CLEAN + "4,5,\n", {}, r"line 5, column 3 \(kind\): the target is missing"),
        (CLEAN + "4,5,NaN\n", {}, "line 5, column 3 .*missing"),
        (CLEAN + '4,5,"b\n', {}, "line 5.*quotes"),
        (CLEAN, {"model": "linear"}, "line 2, column 3"),
        (CLEAN, {"target": "knid"}, "Did you mean kind"),
        (CLEAN.replace(",b", ",a"), {}, "Every row .* has the class 'a'"),
        ("x;y\n1,5;a\n1.234;b\n", {}, "line 3, column 1.*another decimal mark"),
        ('x,z,y\n"7,790",13.49,a\n', {}, "line 2, column 1.*thousands"),
        ("x;y\n950;a\n1.234;b\n", {}, "line 3, column 1.*thousands"),
        ("x\ty\n950\ta\n12,500\tb\n", {}, "line 3, column 1.*thousands"),
        ('x,y\n950,a\n"1,234",b\n', {}, "line 3, column 1.*thousands"),
        ("x|y\n950|a\n1.234|b\n", {}, "line 3, column 1.*--decimal-point"),
        ("x;y\n1,5;a\n2.5;b\n", {"decimal_mark": ","}, "line 3, column 1.*--decimal-comma"),
        (CLEAN.encode("utf-16-le"), {}, "full of NUL bytes.*--encoding"),
        ("2019,2020,kind\n1,2,a\n3,4,b\n", {}, "line 1: no other row has the class 'kind'"),
        (CLEAN.encode("utf-16"), {}, "--encoding"),
        ("land,2019,2020\nfr,1,2\nde,3,4\n", {"model": "linear"}, "line 1: no other row has the category 'land'"),
        ("1 1:0.5 7:1.5\n0 2:1\n", {}, "sparse format of libsvm"),
        ('[{"x": 1, "y": 2}]', {}, "one JSON document"),
        (b"Obj\x01\x04", {}, r"is Avro\. Save it as CSV"),
        (b"PAR1\x15\x04\xffPAR1", {}, "cannot be read as Parquet"),
        ('{"x": 1, "y": "a"}\n{"x": 2, "y"\n', {}, "line 2: it is not a dict in JSON"),
        ('# made today\n{"x": 1, "y": "a"}\n{"x": 2, "y": "b"}', {}, "line 1: it is not a dict in JSON"),
        ('{"x": [1], "y": "a"}\n{"x": [2], "y": "b"}', {}, "'x' holds lists.*--ignore x"),
        ("width,kind\n", {}, "no rows"),
        ("", {}, "no rows"),
    ],
)
def test_a_bad_csv_is_named_by_line_and_column(tmp_path, content, how, message):
    with pytest.raises(YarnGrassError, match=message):
        read(tmp_path, content, **how)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (npz(X=[[1, 2], [3, np.nan]], y=[0, 1]), r"X\[1, 1\] is nan"),
        (npz(X=[[1], [3]], y=[0, np.inf]), r"y\[1\] is inf"),
        (npz(X=[[1], [3]]), "has no array y"),
        (npz(X=[[1], [3]], y=[0, 1, 1]), "shape"),
        (npz(X=[["a"], ["b"]], y=[0, 1]), "must hold real numbers"),
        (npz(X=np.array([[1], [None]]), y=[0, 1]), "Cannot read the array X"),
        (npz(X=[[1], [3]], y=[0, 1])[:200], "Cannot read"),
    ],
    ids=range(7),
)
def test_a_bad_archive(tmp_path, content, message):
    with pytest.raises(YarnGrassError, match=message):
        read(tmp_path, content, "data.npz")


def test_the_whole_matrix_is_never_held(tmp_path, monkeypatch):
    monkeypatch.setattr("yarn_grass.training.arrays._SLICE_BYTES", MIB)
    matrix = np.random.default_rng(0).random((20_000, 200))
    np.savez(tmp_path / "data.npz", X=matrix, y=matrix[:, 0])
    tracemalloc.start()
    prepare(LocalLocation.of(tmp_path / "data.npz"), DataOptions(), tmp_path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < matrix.nbytes / 4
