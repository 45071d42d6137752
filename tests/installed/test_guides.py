"""The three guides, each followed from the installed wheel in an empty folder. `tests/guides.py` has the convention."""

import subprocess

import pytest

from tests.guides import Guide, matches

pytestmark = pytest.mark.timeout(900)


@pytest.fixture
def follow(shell, users_sandbox, tmp_path):
    def follow(page, **variables):
        guide = Guide(page)
        # The sandbox is left up for the next guide.
        steps = [step for step in guide.steps if step.mark != "docker" and "sandbox down" not in step.command]
        return guide.follow(steps, tmp_path, shell.variables | variables)

    return follow


def test_my_clusters_jobs_are_slow(follow, tmp_path):
    printed = follow("slow-cluster.md")
    # Which tasks straggle depends on timing, but each command reports on its job whatever happens.
    assert matches(
        "Polling, for up to ...\njob_1_0001 TeraGen\nWhere the time went: ...\nyarn-grass: job_1_0002", printed
    )
    assert "TeraGen" in (tmp_path / "why.html").read_text()


def test_i_have_python_to_run(follow):
    follow("first-job.md")


def test_i_need_yarn_in_my_tests(follow, shell):
    subprocess.run([shell.home / "venv/bin/pip", "install", "--quiet", "pytest"], check=True)
    follow("yarn-in-tests.md", YARN_GRASS_SANDBOX="default")


@pytest.mark.parametrize(
    ("shown", "exact", "agrees"),
    [
        ("Done in 0.9 s: 3 tasks\n...\nok  Hadoop ...", False, True),
        ("Done in 0.9 s: 3 tasks", True, False),
        ("Done in 0.9 s: 3 copies", False, False),
        ("Ended in 0.9 s", False, False),
        ("ok Hadoop ...\nDone in 0.9 s: 3 tasks", False, False),
    ],
)
def test_a_page_that_shows_other_output_is_noticed(shown, exact, agrees):
    assert matches(shown, "Done in 1.2 min: 1,200 tasks\nWaiting\nok    Hadoop 3.4.2\n", exact) == agrees
