import csv
import io
import re
from random import Random

import pytest

from tests.support.reading import InMemory, rows_in
from yarn_grass.engine.planner.splits import FileSplit, InputFile
from yarn_grass.engine.task.formats import INPUT_FORMATS
from yarn_grass.engine.task.reader import Meter, ReadOptions
from yarn_grass.errors import InputError
from yarn_grass.storage import delimited
from yarn_grass.storage.delimited import read_rows

CLEAN = 'name,note,n\nAda,"a, b",1\nZoë,"say ""hi""\nthen go",2\n'
ROWS = [{"name": "Ada", "note": "a, b", "n": "1"}, {"name": "Zoë", "note": 'say "hi"\nthen go', "n": "2"}]
CELLS = ["", "a", "12", '"', '""', ",", "\n", "\r\n", "a,b,c\n", '5" pipe', ',"', '",', "x" * 300]


def read(content):
    content = content.encode() if isinstance(content, str) else content
    return list(read_rows(iter(content.splitlines(keepends=True)), "in")[1])


def saved(delimiter=",", **how):
    writer = csv.DictWriter(text := io.StringIO(), list(ROWS[0]), delimiter=delimiter, **how)
    writer.writeheader()
    writer.writerows(ROWS)
    return text.getvalue()


SAVED = {
    "clean": CLEAN,
    "no last line end": CLEAN[:-1],
    "from Excel": "\ufeff" + saved(),
    "all quoted, with a BOM": "\ufeff" + saved(quoting=csv.QUOTE_ALL),
    "from an old Mac": saved(lineterminator="\r").replace("\rthen", "\nthen"),
    "semicolons": saved(";"),
    "sep=": "sep=;\n" + saved(";"),
    "tabs": saved("\t"),
    "bars": saved("|"),
    "Latin-1": CLEAN.encode("latin-1"),
    "a title": "Notes\n" + CLEAN,
    "titles with commas": "Notes, 2026;;\nBy;me;\n;;\n" + saved(";"),
    "blank rows": "\n \n" + CLEAN.replace("1\n", "1\n,,\n\n") + ",,\n",
    "margins": ',name,note,n,,\n,Ada,"a, b",1,,\n,Zoë,"say ""hi""\nthen go",2\n',
    "spaces": 'name, note, n\nAda, "a, b", 1\nZoë , "say ""hi""\nthen go", 2 \n',
    "joined": CLEAN.replace("Zoë", "\ufeffname,note,n\nname,note,n\nZoë"),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_file_gives_the_same_rows_however_it_was_saved(how):
    assert read(SAVED[how]) == ROWS


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("", []),
        ("a,b\n", []),
        ('email\n""\n\nb\n', [{"email": ""}, {"email": "b"}]),
        ("note,\nAnn,x\nBo,y\n", [{"note": "Ann", "column 2": "x"}, {"note": "Bo", "column 2": "y"}]),
        (",value\n0,x\n", [{"column 1": "0", "value": "x"}]),
        ("a,a,a (2)\n1,2,3\n", [{"a": "1", "a (2)": "2", "a (2) (2)": "3"}]),
        ("word\nword\n a \n", [{"word": "word"}, {"word": " a "}]),
        ("id,tags\n1,a|b\n2,c|d\n", [{"id": "1", "tags": "a|b"}, {"id": "2", "tags": "c|d"}]),
        ("a;b\nx;1,5\ny;2,5\n", [{"a": "x", "b": "1,5"}, {"a": "y", "b": "2,5"}]),
        ("a,b,c\n1,,\n2,,\n", [{"a": "1", "b": "", "c": ""}, {"a": "2", "b": "", "c": ""}]),
        (",a\nx,NA\ny,3\n", [{"column 1": "x", "a": "NA"}, {"column 1": "y", "a": "3"}]),
        ("a;b;\n1,5;2\n3,5;4\n", [{"a": "1,5", "b": "2"}, {"a": "3,5", "b": "4"}]),
        ("Title\n\nland,2019,2020\nx,1,2\n", [{"land": "x", "2019": "1", "2020": "2"}]),
        ("a,b\n1,x\n2,y\n3,z\n\n\n", [{"a": "1", "b": "x"}, {"a": "2", "b": "y"}, {"a": "3", "b": "z"}]),
        ('size,n\n5" pipe,1\n', [{"size": '5" pipe', "n": "1"}]),
    ],
)
def test_no_cell_is_lost(content, rows):
    assert read(content) == rows


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\n1,2,3\n4,5\n", "offset 4 .* 3 fields, and the header has 2"),
        ("id,name,at\n1,Ann,5;6\n2,Smith, Bo,7;8\n3,Cy,9;1\n", "4 fields, and the header has 3"),
        ("text\nhello, you\nfoo, bar\nx, y\n", "2 fields, and the header has 1"),
        ("a,b\n1,2,3\n", "3 fields, and the header has 2"),
        ("a,b\n1,2\n3\n", "offset 8 .* 1 field, and"),
        ("amount\n1,5\n2,5\n", "2 fields, and the header has 1"),
        ("name\nAda\nBo\nSmith, J\nCy\n", "2 fields, and the header has 1"),
        ('a,b\n1,"x"y\n', "quotes are misplaced"),
        ('a,b\n1,"x\n2,y\n', "offset 4 has a quote that is not closed"),
        ("a,b\n1,5 €\n".encode("cp1252"), "--encoding cp1252"),
        ("a,€\n1,5\n".encode("cp1252"), "header of in .* --encoding cp1252"),
    ],
)
def test_what_could_be_misread_is_an_error(content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize("seed", range(40))
def test_pieces_hold_every_row_once_wherever_the_file_is_cut(seed, monkeypatch):
    chance = Random(seed)
    monkeypatch.setattr(delimited, "_FIRST_LOOK_BACK", chance.choice([1, 16, 200]))
    cells = ["a", *chance.sample(CELLS, chance.randint(1, 5))]
    rows = [{"n": str(n)} | {c: "".join(chance.choices(cells, k=chance.randrange(4))) for c in "ab"} for n in range(60)]
    ending, quotes_all = chance.choice(["\n", "\r\n", "\r"]), chance.random() < 0.5
    lines = []
    for row in [dict(zip("nab", "nab", strict=True)), *rows]:
        # A quote within a field needs none around it.
        is_bare = [not quotes_all and not re.search('^"|[,\r\n]', cell) for cell in row.values()]
        quoted = ['"' + cell.replace('"', '""') + '"' for cell in row.values()]
        lines.append(",".join(a if bare else b for a, b, bare in zip(row.values(), quoted, is_bare, strict=True)))
    content = (ending.join(lines) + ending).encode()
    assert list(csv.DictReader(io.StringIO(content.decode(), newline=""))) == rows
    grant = chance.choice([None, lambda offset, available: min(available, 7)])
    assert rows_in(content, "csv", chance.choices(range(len(content)), k=80), grant) == rows


def test_a_table_in_a_field_is_not_taken_for_rows():
    content = b'a,b\n1,"' + b"x,y\n" * 5000 + b'"\n2,z\n'
    assert [row["a"] for row in rows_in(content, "csv", range(0, len(content), 3000))] == ["1", "2"]
    with pytest.raises(InputError, match="cannot be told from rows"):
        rows_in(content, "csv", [9000], is_sample=True)


def test_a_field_too_long_to_see_out_of_is_read_only_in_a_whole_file():
    content = b'a,b\n1,"' + b"x,y\n" * 300_000 + b'"\n2,z\n'
    assert len(rows_in(content, "csv")) == 2
    with pytest.raises(InputError, match=r"offset 4 has a quote that is not closed within .* --split-size whole"):
        rows_in(content, "csv", [1_100_000])


def test_a_sample_that_meets_only_the_end_of_a_table_in_a_field_finds_that_out():
    content = b'a,b\n1,"' + b"x,y\n" * 5000 + b'x,y"\n' + b"2,z\n" * 5000 + b'3,5"\n'
    file = InputFile("file:///in", "", len(content), InMemory.BASE, format="csv")

    def sampled(start, end):
        reading = INPUT_FORMATS["csv"](ReadOptions(True, None, 10**7, is_sample=True))
        reader = reading.reader(FileSplit(file, start, end), InMemory(content))
        return [row for rows in reader.blocks(Meter(), 0, 1, None) for row in rows]

    with pytest.raises(InputError, match="cannot be told from rows"):
        sampled(19_000, 21_000)
    assert sampled(len(content) - 5, len(content)) == [{"a": "3", "b": '5"'}]
