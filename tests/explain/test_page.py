import json
import re

import pytest

from tests.browser import HOSTILE, opened
from tests.past_jobs import attempt, trace, traced, usual
from tests.running import grass, write
from yarn_grass.bench.paced import run_paced
from yarn_grass.events.record import RecordWriter
from yarn_grass.ui import timeline


def page_of(folder, *arguments):
    grass("explain", *arguments, "--html", folder / "page.html")
    return (folder / "page.html").as_uri()


def story(bar):
    return bar.evaluate("bar => getComputedStyle(bar, '::after').content")


@pytest.mark.parametrize(("width", "scheme"), [(1200, "light"), (360, "dark")])
def test_one_job_whose_names_are_hostile(browser, tmp_path, width, scheme):
    beaten = [attempt(5, 300, "KILLED", host=HOSTILE.replace("/", "")), attempt(240, 300, host="node-0")]
    job = traced([*usual(9), beaten], [attempt(20, 330)], jobName=HOSTILE, user=HOSTILE, queue=HOSTILE)
    with opened(browser, page_of(tmp_path, trace(tmp_path, job)), width, color_scheme=scheme) as page:
        assert page.locator("main > *").first.inner_text().startswith("It took 5.5 min, and 1 straggler")
        assert page.title().startswith(HOSTILE)
        assert page.locator(".hosts h4").count() == 10
        assert page.locator(".hosts p").count() == 11  # The copy takes a lane that is free again.
        killed = page.locator(".hosts b.s.k")
        assert story(killed) == "none"
        killed.focus()
        assert "Straggler: It ran for 4.9 min" in story(killed)
        (copy := page.locator(".hosts b.c")).hover()
        assert "a copy, won" in story(copy)
        paper = page.evaluate("getComputedStyle(document.body).backgroundColor")
        assert (int(re.findall(r"\d+", paper)[0]) < 100) == (scheme == "dark")
        assert page.locator("figure").count() == 2
        assert "Replayed as it ran" in page.inner_text("main")


def test_a_pool_run_shows_groups_the_switching_point_and_reasons(browser, tmp_path):
    speeds = [[(0.0, 1.0)], [(0.0, 1.0)], [(0.0, 0.02)]]
    runs = (run_paced([2000] * 14, speeds, 10_000, ["--policy", "grass", "--group-size", "2"]) for _ in range(20))
    # One run in ten keeps to one rule, to learn from it.
    run = next(each for each in runs if "sampling" not in str(each.record))
    writer = RecordWriter(tmp_path / "record", "pool", 0)
    for line in run.record:
        writer.write(line)
    writer.close()
    with opened(browser, page_of(tmp_path, tmp_path / "record", "--no-replay")) as page:
        assert page.locator(".hosts h4").all_inner_texts() == ["worker-1", "worker-2", "worker-3"]
        assert "First in a group of 2" in page.locator(".hosts b.g").first.get_attribute("aria-label")
        assert "Copied" in page.locator(".hosts b.c").first.get_attribute("aria-label")
        assert "switched rules" in page.locator(".over .rule span").first.get_attribute("aria-label")


def test_an_estimates_top_keys_are_drawn_with_how_they_narrowed(browser, tmp_path):
    word = "".join(HOSTILE.split())
    text = write(tmp_path / "text", "".join(f"{word} {word} {'b ' * (line % 3)}\n" for line in range(3000)))
    grass("run", "wordcount", text, "--max-error=10%", "--seed=1", "--record", tmp_path / "record")
    with opened(browser, page_of(tmp_path, tmp_path / "record"), 360) as page:
        assert [key[:9] for key in page.locator(".intervals code").all_inner_texts()] == [json.dumps(word)[:9], '"b"']
        rounds = page.locator(".intervals .rounds").last.locator(".interval span:first-child").all()
        assert rounds[0].bounding_box()["width"] > rounds[-1].bounding_box()["width"]
        assert "The widest of the top keys' intervals, as ±%" in page.locator("figcaption").all_inner_texts()


def test_a_training_run_and_a_bounded_one(browser, tmp_path):
    data = write(tmp_path / "data.csv", "".join(f"{x},{x % 7},{x % 3}\n" for x in range(50)))
    grass("train", data, "--workers", 2, "--holdout", "20%", "-o", tmp_path / "model", "--record", tmp_path / "trained")
    text = write(tmp_path / "text", "some words here\n" * 4000)
    grass("run", "wordcount", text, "--split-size", 2000, "--coverage", "25%", "--record", tmp_path / "bounded")
    with opened(browser, page_of(tmp_path, tmp_path / "trained")) as page:
        assert page.locator("figcaption").all_inner_texts() == ["Loss", "Live workers"]
    with opened(browser, page_of(tmp_path, tmp_path / "bounded")) as page:
        assert re.search(r"to cover \d\d\.\d% of its input", page.inner_text("h1"))
        assert page.locator(".coverage .meter").is_visible()


def test_ten_thousand_tasks_stay_under_three_megabytes(browser, tmp_path):
    maps = [each for wave in range(50) for each in usual(200, 5 + 61 * wave)]
    url = page_of(tmp_path, trace(tmp_path, traced(maps)), "--no-replay")
    assert (tmp_path / "page.html").stat().st_size < 3_000_000
    with opened(browser, url) as page:
        assert page.locator(".hosts b").count() == 10_000


def test_many_jobs_list_all_and_show_the_worst(browser, tmp_path):
    jobs = [traced([*usual(5), attempt(5, 100 * number)], number=number) for number in (1, 2, 4, 3)]
    with opened(browser, page_of(tmp_path, trace(tmp_path, *jobs)), width=360) as page:
        assert page.inner_text(".jobs a") == page.inner_text("#job1 .note code") == "job_1_0004"
        assert (page.locator(".jobs td:first-child").count(), page.locator("section").count()) == (4, 3)


def test_every_documented_reason_of_a_decision_has_words(request):
    glossary = (request.config.rootpath / "docs" / "glossary.md").read_text()
    tables = glossary.partition("### Why an attempt started")[2].partition("### Why a slot left")[0]
    codes, not_on_a_timeline = set(re.findall(r"^\| `(\w+)`", tables, re.MULTILINE)), {"group_too_long"}
    assert codes - not_on_a_timeline == set(timeline._WORDS)
