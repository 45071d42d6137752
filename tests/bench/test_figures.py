import math

import pytest

from benchmarks import figures
from benchmarks.results import in_turns, savings, spread


def test_the_manual_shows_each_table_once_and_as_it_was_measured():
    tables, pages = figures.stored_tables(), [page.read_text() for page in figures.PAGES]
    assert sorted(name for page in pages for name in figures.PLACE.findall(page)) == sorted(tables)
    assert [figures.with_tables(page, tables) for page in pages] == pages


def test_a_table_replaces_only_what_stood_in_its_place():
    page = "a\n<!-- figure: x -->\n{}<!-- end -->\nb\n<!-- figure: y -->\n{}<!-- end -->\n"
    assert figures.with_tables(page.format("old\n", ""), {"x": "1", "y": "2"}) == page.format("1\n", "2\n")


def test_a_cell_has_the_median_and_the_range_of_at_least_three_runs():
    assert spread([9, 1, 2], unit=" s") == "2.0 s (1.0 to 9.0)"
    assert spread([1, 2, math.inf]) == "2.0 (1.0 to never)"
    assert spread([1, math.inf, math.inf]) == "Never"
    with pytest.raises(ValueError):
        spread([1, 2])


def test_contenders_take_turns_and_are_compared_round_by_round():
    assert "".join(name for _, name in in_turns("abc")) == "abccbaabc"
    assert savings([1, 30], [4, 20]) == [0.75, -0.5]
