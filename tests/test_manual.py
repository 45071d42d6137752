"""The manual's links resolve, the messages that it quotes are real, and it explains every reason code."""

import ast
import re
from collections import Counter
from functools import cache
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from yarn_grass.diagnosis import findings
from yarn_grass.explain import advice
from yarn_grass.ui import timeline

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/**/*.md"))]
# Which argument of each of these is a code.
CODE_ARGUMENT = {"Reason": 0, "Change": 0, "_change": 0, "Verdict": 1, "dismiss": 1, "_recall": 1, "_lose": 1}


@cache
def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text())


def headings(page):
    return [inline for opening, inline in pairwise(tokens(page)) if opening.type == "heading_open"]


def anchors(page):
    """As GitHub makes them, with a number after a heading that is repeated."""
    seen = Counter()
    for heading in headings(page):
        text = "".join(each.content for each in heading.children if each.type in ("text", "code_inline"))
        anchor = re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-")
        yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
        seen[anchor] += 1


def links(page):
    inlines = (each for token in tokens(page) for each in token.children or ())
    return [each.attrs.get("href") or each.attrs["src"] for each in inlines if each.type in ("link_open", "image")]


def resolves(link, page):
    parts = urlsplit(link)
    if parts.scheme:
        return True
    target = (page.parent / unquote(parts.path)).resolve() if parts.path else page
    if not target.exists() or not target.is_relative_to(ROOT.resolve()):
        return False
    return not parts.fragment or unquote(parts.fragment) in anchors(target)


def strings_in(nodes):
    return {each.value for each in nodes if isinstance(each, ast.Constant) and isinstance(each.value, str)}


def codes_in_first_cells(page):
    found = tokens(page)
    first_cells = (found[at + 2] for at, token in enumerate(found) if token.type == "tr_open")
    return {each.content for cell in first_cells for each in cell.children if each.type == "code_inline"}


@pytest.fixture(scope="module")
def source():
    """Parsed, so that a message which is wrapped over several lines is one string."""
    trees = (ast.parse(path.read_bytes()) for path in ROOT.glob("yarn_grass/**/*.py"))
    return [node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant | ast.Call)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    assert [link for link in links(page) if not resolves(link, page)] == []


def test_troubleshooting_quotes_real_messages(source):
    titles = (heading.children[0] for heading in headings(ROOT / "docs" / "troubleshooting.md"))
    messages = [title.content for title in titles if title.type == "code_inline"]
    written = "\n".join(strings_in(source))
    assert len(messages) >= 30
    assert [part for message in messages for part in message.split("...") if part.strip() not in written] == []


def test_reason_codes_are_explained(source):
    codes = {*findings._VERDICTS, *findings._WHY, *timeline._WORDS, *advice._COSTS}
    for call in (node for node in source if isinstance(node, ast.Call)):
        at = CODE_ARGUMENT.get(getattr(call.func, "id", None) or getattr(call.func, "attr", None))
        if at is not None and at < len(call.args) and not isinstance(call.args[at], ast.JoinedStr):
            codes |= strings_in(ast.walk(call.args[at]))
    assert {"failed_start", "one_reducer", "silent"} <= codes
    codes.remove("unrecoverable")  # It only chooses the words of a job's error.
    assert codes - {code for page in PAGES for code in codes_in_first_cells(page)} == set()
