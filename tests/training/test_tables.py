"""Real tables: their formats, what is made of their columns, and what is refused."""

import json
import time
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
import zstandard
from pyarrow import orc, parquet
from sklearn import metrics as theirs

from tests.running import grass, write, write_job
from tests.training.churn_table import as_csv, churn_rows
from yarn_grass.errors import InputError, UsageError
from yarn_grass.events.recorder import Recorder
from yarn_grass.storage.local import LocalLocation
from yarn_grass.training import metrics
from yarn_grass.training.dataset import DataOptions, prepare
from yarn_grass.training.survey import Choice

ROWS = churn_rows()
FEATURES = [
    *("plan=basic", "plan=plus", "plan=pro", "region=north", "region=south", "region is blank"),
    *("fee", "fee is blank", "is_active", "age"),
]


@pytest.fixture
def said():
    return []


@pytest.fixture
def read(tmp_path, said):
    """From text, or a path. It gives each row as a dict of its features and its target, in no set order."""

    def read(data, model="logistic", target=None, holdout=0.0, **choice):
        path = write(tmp_path / "data.csv", data) if isinstance(data, str) else data
        (scratch := tmp_path / "scratch").mkdir(exist_ok=True)
        recorder = Recorder("", time.monotonic, lambda line: said.append(line.event.message))
        options = DataOptions(model, target, holdout=holdout, l2=1, choice=Choice(**choice))
        read.data = data = prepare(LocalLocation.of(path), options, scratch, recorder)
        features = (data.rows[:, :-1] * data.scales + data.means).round(9) + 0
        targets = [data.classes[int(each)] if data.classes else each for each in data.rows[:, -1]]
        rows = [dict(zip(data.features, row, strict=True)) for row in features.tolist()]
        rows = [row | {"target": each} for row, each in zip(rows, targets, strict=True)]
        return sorted(rows, key=lambda row: sorted(row.items()))

    return read


def test_what_is_made_of_each_kind_of_column(read, said):
    rows = read("plan,fee,on,none,y\npro,1,True,,a\nbasic,,FALSE,NA,b\n,5,true,,a\n")
    assert read.data.features == ["plan=basic", "plan=pro", "plan is blank", "fee", "fee is blank", "on"]
    assert sorted(list(row.values()) for row in rows) == [
        [0, 0, 1, 5, 0, 1, "a"],
        [0, 1, 0, 1, 0, 1, "a"],
        [1, 0, 0, 3, 1, 0, "b"],
    ]
    assert said == [
        "Training on 3 rows of 6 features, to predict y",
        "  plan  2 categories (basic, pro), with 1 blank marked",
        "  fee   numbers, with 1 blank filled with 3 and marked",
        "  on    True and False, as 1 and 0",
        "  none  left out, since it is blank",
        "Classes: a (2), b (1)",
    ]


def _as_json(rows, key=""):
    return "".join(key + json.dumps(row) + "\n" for row in rows)


def _partitioned(folder):
    parquet.write_to_dataset(pa.Table.from_pylist(ROWS), folder, partition_cols=["region", "is_active"])


def _with_other_types(path):
    table = pa.Table.from_pylist([row | {"fee": row["fee"] and Decimal(str(row["fee"]))} for row in ROWS])
    table = table.set_column(1, "plan", table["plan"].dictionary_encode())
    table = table.append_column("__index_level_0__", pa.array(range(len(ROWS))))
    metadata = {"pandas": json.dumps({"index_columns": ["__index_level_0__"]})}
    parquet.write_table(table.replace_schema_metadata(metadata), path, row_group_size=70)


def _of_several_kinds(folder):
    write(folder / "a.csv.zst", zstandard.compress(as_csv(ROWS[:100]).encode()))
    write(folder / "b.csv", as_csv(ROWS[100:200], sorted(ROWS[0])).replace("age", "AGE"))
    write(folder / "c", _as_json({name: cell for name, cell in row.items() if cell is not None} for row in ROWS[200:]))
    write(folder / "empty", "")
    write(folder / "_SUCCESS", "")


SAVERS = {
    "Parquet": lambda path: parquet.write_table(pa.Table.from_pylist(ROWS), path),
    "Parquet from pandas": _with_other_types,
    "ORC": lambda path: orc.write_table(pa.Table.from_pylist(ROWS), path),
    "partitions": _partitioned,
    "JSON": lambda path: write(path, _as_json(ROWS)),
    "JSON with keys": lambda path: write(path, _as_json(ROWS, '["a", 1]\t')),
    "a mixed folder": _of_several_kinds,
}


@pytest.mark.parametrize("form", SAVERS)
def test_every_format_gives_the_same_rows(read, tmp_path, form):
    expected = read(as_csv(ROWS), ignore=["customer"])
    assert read.data.features == FEATURES
    (above := tmp_path / "dt=2026-01-05").mkdir()
    SAVERS[form](above / "table")
    assert read(above / "table", ignore=["customer"]) == expected


@pytest.mark.parametrize("flags", ["", "--output-format parquet", "--output-format parquet --partition-by plan,region"])
def test_the_output_of_run_is_a_table(read, tmp_path, flags):
    source = "import json\nclass Job(MRJob):\n    def mapper(self, _, line):\n        yield None, json.loads(line)"
    lines = write(tmp_path / "lines", _as_json(ROWS))
    grass("run", write_job(tmp_path, source), lines, "-o", tmp_path / "out", "--workers", 1, *flags.split())
    assert read(tmp_path / "out", ignore=["customer"]) == read(as_csv(ROWS), ignore=["customer"])


def test_a_partial_result_is_warned_of(read, said, tmp_path):
    write(tmp_path / "out/part-00000", "x,y\n1,a\n2,b\n")
    write(tmp_path / "out/_PARTIAL", '{"coverage": 0.4}')
    read(tmp_path / "out")
    assert "PARTIAL result, which stands on 40.0%" in said[0]


def test_files_that_are_not_one_table_are_refused(read, tmp_path):
    write(tmp_path / "in/a.csv", "x,z,y\n1,2,a\n2,3,b\n")
    write(tmp_path / "in/b.csv", "x,y\n1,a\n")
    with pytest.raises(InputError, match=r"b\.csv has no column 'z'"):
        read(tmp_path / "in")
    write(tmp_path / "in/b.csv", "1,2,a\n")
    with pytest.raises(InputError, match=r"b\.csv has none"):
        read(tmp_path / "in")
    _partitioned(tmp_path / "delta")
    write(tmp_path / "delta/_delta_log/0.json", "{}")
    with pytest.raises(UsageError, match="Delta Lake"):
        read(tmp_path / "delta")


def test_all_problems_are_reported_at_once(read):
    rows = [row | {"town": f"town {at % 150}", "day": f"{1900 + at}-01-05"} for at, row in enumerate(ROWS)]
    rows[3]["fee"], rows[7]["churn"] = "n.a.", ""
    for row in rows[10:15]:
        row["age"] = "old"
    with pytest.raises(InputError) as raised:
        read(as_csv(rows) + "1,2\n", target="churn")
    for expected in [
        "has 11 problems",
        "line 5, column 4 (fee): 'n.a.'",
        "line 9, column 7 (churn): the target is missing",
        "line 14, column 6 (age): 'old'",
        "And 2 more in the column 'age'",
        "line 302: 2 columns, and not 9",
        "'customer' looks like an id",
        "'town' has 150 different values",
        "'day' holds many dates",
        "add --ignore customer,town,day",
    ]:
        assert expected in str(raised.value)


def test_columns_are_chosen_by_name(read):
    read(table := as_csv(ROWS), columns=["AGE, fee"])
    assert read.data.features == ["age", "fee", "fee is blank"]
    read(table, columns=["age"], categorical=["age"])
    assert read.data.features[:2] == ["age=18", "age=19"]
    read('"size, cm",b,c,y\n1,2,3,a\n4,5,6,b\n', ignore=["size, cm", "c"])
    assert read.data.features == ["b"]
    with pytest.raises(InputError, match=r"'plan' has 3 different values.*allows 2"):
        read(table, columns=["plan"], max_categories=2)
    with pytest.raises(UsageError, match=r"(?s)Did you mean fee.*Did you mean customer"):
        read(table, columns=["fe"], ignore=["custmer"])


@pytest.mark.parametrize("cells", [["1", "x"], ["$5", "$6", "7"], ["5%", "6%"], ["1 200,5", "1 300,5"], ["true", "x"]])
def test_numbers_with_bad_cells_are_never_categories(read, cells):
    with pytest.raises(InputError, match=r"line \d, column 1 \(x\)"):
        read("x;y\n" + "".join(f"{cell};{at}\n" for at, cell in enumerate(cells)), "linear")


def test_a_column_is_judged_by_all_of_its_rows(read, tmp_path):
    write(tmp_path / "in/a.csv", "x,y\n1,1\n")
    write(tmp_path / "in/b.csv", "x,y\nlow,2\nhigh,3\n")
    read(tmp_path / "in", "linear")
    assert read.data.features == ["x=1", "x=high", "x=low"]
    write(tmp_path / "in/a.csv", "x,y\nlow,1\n")
    write(tmp_path / "in/b.csv", "x,y\n1,2\n2,3\n")
    with pytest.raises(InputError, match=r"a\.csv, line 2, column 1 \(x\): 'low'"):
        read(tmp_path / "in", "linear")


def test_a_typed_cell_is_named_by_its_row(read, tmp_path):
    table = pa.table({"x": [1, np.nan, np.inf], "tags": [[1], [], [2]], "y": [True, False, True]})
    parquet.write_table(table, tmp_path / "t.parquet", row_group_size=2)
    with pytest.raises(InputError, match=r"(?s)2 problems.*'tags' holds list.*row 3, column x: 'inf'"):
        read(tmp_path / "t.parquet")


def test_an_id_of_numbers_is_refused_unless_it_is_named_or_the_table_is_a_matrix(read, said):
    rows = [row | {"userId": 7 * at} for at, row in enumerate(ROWS)]
    with pytest.raises(InputError, match=r"'userId' looks like an id.*--ignore userId"):
        read(as_csv(rows, ["userId", "plan", "churn"]))
    read(as_csv(rows), target="churn", columns=["userId,plan"])
    said.clear()
    read(as_csv(rows, ["userId", "age", "churn"]))
    assert read.data.features == ["userId", "age"]
    assert "--ignore userId" in said[0]


def test_a_row_of_totals_is_refused(read):
    rows = "".join(f"{'ab'[at % 2]},{at},{at * at}\n" for at in range(8))
    with pytest.raises(InputError, match="line 10: it holds the totals"):
        read(f"shop,staff,sales\n{rows}Total,28,140\n", "linear")
    with pytest.raises(InputError, match="line 9: it holds the totals"):
        read("".join(f"{at},{at * at}\n" for at in range(8)) + "28,140\n", "linear")


def test_labels_that_differ_in_form_case_or_spaces_are_one_class(read, said):
    read("x,y\n1,caf\xe9\n2,caf\xe9\n3,cafe\u0301\n4,tea\n")
    assert said[2:] == ["Classes: caf\xe9 (3), tea (1)"]
    read("x,y\n1,Yes\n2,yes \n3,Yes\n4,no\n")
    assert said[-2:] == ["Classes: Yes (3), no (1)", "The labels 'Yes' and 'yes ' are taken as one class."]


def test_nothing_is_learned_from_held_out_rows(read):
    held_out = np.random.default_rng(0).permutation(4)[3]
    lines = ["a,1,0", "b,,1", "b,3,2"]
    lines.insert(held_out, "c,1000,3")
    rows = read("\n".join(["kind,x,y", *lines]), "linear", holdout=0.25)
    assert [(each.categories, each.means) for each in read.data.columns] == [(["a", "b"], [1 / 3, 2 / 3]), (None, [2])]
    assert next(row for row in rows if row["target"] == 3)["kind=b"] == pytest.approx(2 / 3)


@pytest.mark.parametrize("outputs", [1, 4])
def test_the_metrics_are_scikit_learns(outputs):
    chance = np.random.default_rng(0)
    scores, classes = chance.integers(-2, 3, (200, outputs)) + 0.5, chance.integers(0, max(2, outputs), 200)
    chances = metrics.probabilities(scores)
    auc = theirs.roc_auc_score(classes, chances[:, 1] if outputs == 1 else chances, multi_class="ovr")
    accuracy = theirs.accuracy_score(classes, chances.argmax(axis=1))
    assert metrics.of_classes(scores, classes) == pytest.approx({"accuracy": accuracy, "AUC": auc})
    pair = classes, scores[:, 0]
    expected = {"RMSE": theirs.root_mean_squared_error(*pair), "R²": theirs.r2_score(*pair)}
    assert metrics.of_values(scores, classes) == pytest.approx(expected)
    assert metrics.of_classes(scores, 0 * classes)["AUC"] is metrics.of_values(scores, 0 * classes)["R²"] is None
