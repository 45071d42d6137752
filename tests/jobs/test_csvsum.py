import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from mrjob.step import StepFailedException

from jobs import csvsum
from jobs.csvsum import MRCsvSum
from tests.running import pairs, run_job, write
from tests.training.test_reading import read
from yarn_grass import YarnGrassError

SALES = 'region,item,amount\nnorth,"nuts, salted",0.10\nsouth,figs,7\nnorth,tea,0.20\nsouth,"""A"" jam",\n'


def summed(tmp_path, content, *options, **how):
    arguments = [write(tmp_path / "in.csv", content), "--sum=amount", "--by=region"]
    return dict(run_job(MRCsvSum, *arguments, *options, **how))


@pytest.mark.parametrize(
    "content",
    [
        SALES,
        "\ufeff" + SALES.replace("\n", "\r\n"),
        "\n\n" + SALES.replace(",", ";") + ";;\n",
        SALES.replace(",", "\t").replace("amount", " Amount "),
        SALES.replace("south,figs", "region,item,amount\nsouth,figs"),
        "Sales,,\n,,\n" + SALES,
        SALES.replace("figs", '"figs\nnorth,dates,9\n"'),
    ],
    ids=["plain", "from Windows", "semicolons and empty rows", "tabs", "joined files", "title", "line breaks"],
)
def test_every_split_gets_the_header_however_the_file_was_saved(tmp_path, content):
    assert summed(tmp_path, content, split_size=45) == {"north": 0.3, "south": 7}


def test_an_accent_is_the_same_however_it_is_stored(tmp_path):
    assert summed(tmp_path, "region,amount\nZ\u00fcrich,1\nZu\u0308rich,2\n") == {"Zürich": 3}


def test_each_file_has_its_own_header_and_several_columns_give_a_list(tmp_path):
    other = write(tmp_path / "other.csv", "amount;units\n1,5;2\n")
    mine = write(tmp_path / "mine.csv", "units;amount\n1;0,25\n")
    assert run_job(MRCsvSum, mine, other, "--sum=amount", "--sum=units", "--decimal-comma") == [("total", [1.75, 3])]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (SALES.replace("amount", "total"), "no column named 'amount'"),
        (SALES.replace("item", "Amount"), "several columns named 'amount'"),
        (SALES.replace("item", "amount"), "several columns named 'amount'"),
        (SALES + 'west,oil,"1,200.50"\n', "column 'amount', '1,200.50' is not a plain number"),
        (SALES + "west,oil,1,200\n", "It has 4 fields"),
    ],
    ids=["no column", "two alike", "two the same", "thousands", "extra field"],
)
def test_what_could_be_misread_is_an_error(tmp_path, content, message):
    with pytest.raises(StepFailedException, match=message) as failure:
        summed(tmp_path, content)
    assert "in.csv at offset" in str(failure.value)
    assert "Traceback" not in str(failure.value)
    assert "times" not in str(failure.value)


def test_a_scattered_sample_gets_one_header_for_each_split(tmp_path):
    rows = 250_000
    found = summed(tmp_path, "region,amount\n" + "north,2.5\n" * rows, coverage=0.01, estimate=True, seed=0)
    assert found["north"]["estimate"] == pytest.approx(2.5 * rows, rel=0.001)


def table(delimiter, cells):
    return "".join(f'{region}{delimiter}"{cell}"\n' for region, cell in [("region", "amount"), *enumerate(cells)])


@pytest.mark.parametrize("split_size", ["whole", 10])
@pytest.mark.parametrize(
    ("delimiter", "cells", "mark", "total"),
    [
        (",", ["1.234", "2.500", "900"], None, 903.734),
        (";", ["1.234", "2.500", "900"], ".", 903.734),
        (";", ["1,234", "2,500", "900"], ",", 903.734),
        (";", ["1,234", "900", "0,5"], None, 901.734),
        ("\t", ["1.234", "900", "1234.567"], None, 2135.801),
    ],
)
def test_train_and_csvsum_read_the_same_numbers(tmp_path, delimiter, cells, mark, total, split_size):
    content, flags = table(delimiter, cells), {None: [], ".": ["--decimal-point"], ",": ["--decimal-comma"]}[mark]
    assert sum(summed(tmp_path, content, *flags, split_size=split_size).values()) == pytest.approx(total)
    rows = read(tmp_path, content, model="linear", decimal_mark=mark)[1]
    assert sum(target for _, target in rows) == pytest.approx(total)


@pytest.mark.parametrize("split_size", ["whole", 10])
@pytest.mark.parametrize(
    ("delimiter", "cells", "message"),
    [
        (
            ";",
            ["1.234", "2.500", "900"],
            "amount.*'1.234' separates thousands or decimals. If decimals, give --decimal-p",
        ),
        (",", ["900", "1,234"], "amount.*'1,234' separates thousands or decimals. If decimals, give --decimal-comma"),
        (
            "\t",
            ["1.234", "900", "2,5"],
            "amount.*'1.234' has a thousands separator, or another decimal mark than '2,5'",
        ),
    ],
)
def test_train_and_csvsum_refuse_the_same_numbers(tmp_path, delimiter, cells, message, split_size):
    with pytest.raises(StepFailedException, match=message):
        summed(tmp_path, table(delimiter, cells), split_size=split_size)
    with pytest.raises(YarnGrassError, match=message):
        read(tmp_path, table(delimiter, cells), model="linear")


def test_an_estimate_takes_no_number_on_trust(tmp_path):
    with pytest.raises(StepFailedException, match="--decimal-point"):
        summed(tmp_path, "region;amount\n" + "north;1.234\n" * 1000, coverage=0.5, estimate=True)


def test_a_mean_is_of_the_cells_that_are_not_empty_and_follows_the_sums(tmp_path):
    file = write(tmp_path / "in.csv", "region,amount,units\nnorth,1.5,1\nnorth,,2\nnorth,2.5,3\nsouth,,4\n")
    assert run_job(MRCsvSum, file, "--mean=amount", "--by=region") == [("north", 2.0), ("south", None)]
    assert run_job(MRCsvSum, file, "--mean=amount", "--sum=units", "--mean=units") == [("total", [10, 2.0, 2.5])]


def test_a_mean_is_estimated_early_over_files_whose_columns_differ(tmp_path):
    for day in range(30):
        rows = [("amount", "note"), *((row % 100, "") for row in range(1000))]
        write(tmp_path / "in" / f"{day}.csv", "".join(f"{b};{a}\n" if day % 2 else f"{a},{b}\n" for a, b in rows))
    [(_, found)] = run_job(MRCsvSum, tmp_path / "in", "--mean=amount", max_error="5%", seed=1)
    assert 46 < found["low"] < 49.5 < found["high"] < 53


def test_a_bad_row_adds_none_of_its_cells(tmp_path):
    file = write(tmp_path / "in.csv", "a,b\n1,2\n10,x\n100\n3,4\n")
    assert run_job(MRCsvSum, file, "--sum=a", "--sum=b", skip_bad_records=2) == [("total", [4, 6])]


def test_a_table_is_summed_too(tmp_path):
    pq.write_table(pa.table({"region": ["n", "n", None], "amount": [1.234, None, 2.0]}), tmp_path / "in.parquet")
    assert dict(run_job(MRCsvSum, tmp_path / "in.parquet", "--sum=amount", "--by=region")) == {"n": 1.234, "": 2}


def test_as_hadoops_mapper_it_reads_the_lines_itself():
    command = [sys.executable, csvsum.__file__, "--mapper", "--sum=amount", "--by=region"]
    given = SALES.replace("figs", '"fi\ngs"').encode()
    found = pairs(subprocess.run(command, input=given, capture_output=True, check=True).stdout)
    assert found[:2] == [("north", 0.3), ("south", 7)]


@pytest.mark.parametrize("split_size", ["whole", 20])
def test_a_row_of_totals_is_not_counted_with_the_rest(tmp_path, split_size):
    with pytest.raises(StepFailedException, match=r"the total of the others, 7\.30"):
        summed(tmp_path, SALES + "Total,,7.30\n", split_size=split_size)
    assert summed(tmp_path, SALES + "Total,oil,7\n", split_size=split_size)["Total"] == 7


@pytest.mark.parametrize("split_size", ["whole", 12])
@pytest.mark.parametrize(
    "rows",
    [
        "e,a,1 e,b,2 e,Subtotal,3 w,a,4 w,b,5 w,Subtotal,9 Grand_Total,,12",
        "e,a,1 e,a_Total,1 w,a,4 w,a_Total,4 n,a,7",
        "e,Total_east,3 e,a,1 e,b,2 w,Total_west,9 w,a,9",
    ],
    ids=["beneath", "of one row each", "above"],
)
def test_subtotals_are_not_counted_with_the_rest(tmp_path, rows, split_size):
    content = "region,item,amount\n" + rows.replace(" ", "\n").replace("_", " ")
    with pytest.raises(StepFailedException, match="with a subtotal"):
        summed(tmp_path, content, split_size=split_size)


@pytest.mark.parametrize(
    "label", ["Zwischensumme", "Nord Ergebnis", "Sous-total", "Totale", "Delsumma", "ИТОГО:", "東京合計"]
)
def test_subtotals_in_other_languages(tmp_path, label):
    with pytest.raises(StepFailedException, match="with a subtotal"):
        summed(tmp_path, f"region,item,amount\ne,a,1\ne,b,2\ne,{label},3\nw,a,4\nw,b,5\nw,{label},9\n")


def total_of(tmp_path, amounts, last_item="x", **how):
    *others, last = amounts.split()
    content = "item,amount\n" + "".join(f"x,{amount}\n" for amount in others) + f"{last_item},{last}\n"
    return dict(run_job(MRCsvSum, write(tmp_path / "in.csv", content), "--sum=amount", **how))["total"]


@pytest.mark.parametrize("split_size", ["whole", 12])
@pytest.mark.parametrize(
    ("amounts", "last_item"),
    [("10.5 20 -3 40 7 74.5", "All"), ("745 105 200 -30 400 70", "x"), ("1 " * 30 + "30", "All"), ("500 -200 300", "")],
    ids=["last", "first", "round", "nameless"],
)
def test_a_first_or_last_total_needs_no_label(tmp_path, amounts, last_item, split_size):
    with pytest.raises(StepFailedException, match="the total of the others"):
        total_of(tmp_path, amounts, last_item, split_size=split_size)


@pytest.mark.parametrize(
    "amounts",
    ["125 125 250", "1 1 1 1 1 5", "105 200 745 -30 400 70", "999 -999 " * 20 + "999 999"],
    ids=["few rows", "a round number", "in the middle", "charges and refunds"],
)
def test_a_row_may_equal_the_others_by_chance(tmp_path, amounts):
    assert total_of(tmp_path, amounts, split_size=40) == sum(map(int, amounts.split()))


def test_one_group_may_balance_another(tmp_path):
    assert summed(tmp_path, "region,amount\ndebit,1250.5\n" + "credit,250.1\n" * 5) == {
        "debit": 1250.5,
        "credit": 1250.5,
    }


def test_a_later_column_may_match_by_chance(tmp_path):
    content = "region,item,amount,units\ne,a,5,1\ne,b,7,1\ne,Colgate Total,3,2\n"
    assert summed(tmp_path, content, "--sum=units") == {"e": [15, 4]}


def test_a_total_under_any_summed_column_is_found(tmp_path):
    with pytest.raises(StepFailedException, match="the total of the others, 5"):
        summed(tmp_path, "region,item,amount,units\ne,a,1,2\ne,b,7,3\ne,Total,,5\n", "--sum=units")


def test_a_name_with_total_in_it_is_no_subtotal(tmp_path):
    assert summed(tmp_path, "region,shop,amount\ne,a,5\ne,Total Wine,5\ne,b,1\ne,Total,2\n") == {"e": 13}
    brands = "e,a,1\ne,Colgate Total,1\n" * 2 + "e,a,2\ne,Colgate Total,3\n" * 4
    assert summed(tmp_path, f"region,item,amount\n{brands}") == {"e": 24}
    assert summed(tmp_path, "region,item,amount\ne,a,1\ne,b,1\ne,Total,2\n", "--keep-totals") == {"e": 4}


def test_totals_that_are_a_group_of_their_own_are_kept(tmp_path):
    assert summed(tmp_path, "region,amount\n" + "e,1\nw,2\nTotal,3\n" * 2 + "e,5\n") == {"e": 7, "w": 4, "Total": 6}


def test_an_estimate_refuses_a_row_that_is_called_a_total(tmp_path):
    content = "region,item,amount\n" + "e,a,1\ne,b,2\ne,Subtotal,3\n" * 5000
    with pytest.raises(StepFailedException, match="called 'Subtotal', and an estimate cannot check"):
        summed(tmp_path, content, coverage="20%", estimate=True)
