from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.deadlines import counts_outside

TEXT = b"call me\nishmael\n\nme me me\nsome years ago\n"


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.sets(st.integers(0, 4 * len(TEXT)), max_size=8).map(sorted))
def test_the_expected_counts_are_those_of_the_lines_outside_the_gaps(edges):
    gaps = [{"start": start, "end": end} for start, end in zip(edges[::2], edges[1::2], strict=False)]
    expected, at = Counter(), 0
    for line in (4 * TEXT).splitlines(keepends=True):
        if not any(gap["start"] <= at < gap["end"] for gap in gaps):
            expected.update(line.split())
        at += len(line)
    assert counts_outside(TEXT, 4, gaps) == expected
