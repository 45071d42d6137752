"""The last release, taken from git's history, and the jobs and data that its manual assumes."""

import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.building import ROOT
from tests.running import COMMAND, write

COMMIT = "349b73b"

TOP_PAGES = """\
from mrjob.job import MRJob
from mrjob.step import MRStep


class MRTopPages(MRJob):
    def configure_args(self):
        super().configure_args()
        self.add_passthru_arg("--top", type=int, default=10)

    def steps(self):
        return [MRStep(mapper=self.page, combiner=self.add, reducer=self.gather), MRStep(reducer=self.rank)]

    def page(self, _, line):
        yield line.split()[6], 1

    def add(self, page, hits):
        yield page, sum(hits)

    def gather(self, page, hits):
        yield None, (sum(hits), page)

    def rank(self, _, pages):
        for hits, page in sorted(pages, reverse=True)[: self.options.top]:
            yield page, hits


if __name__ == "__main__":
    MRTopPages.run()
"""


@dataclass(frozen=True)
class Release:
    tree: Path

    def start(self, *command):
        """With the release's package in place of today's."""
        variables = os.environ | {"PYTHONPATH": str(self.tree)}
        variables.pop("YARN_GRASS_NATIVE", None)  # It would be refused as an unknown setting.
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(list(map(str, command)), env=variables, text=True, **pipes)

    def grass(self, *arguments):
        return self._output_of(*COMMAND, *arguments)

    def python(self, program, *arguments):
        return self._output_of(sys.executable, "-c", program, *arguments)

    def _output_of(self, *command):
        with self.start(*command) as process:
            stdout, stderr = process.communicate()
        assert process.returncode == 0, stderr
        return stdout

    def blocks(self, language, pages="**/*.md"):
        """The code blocks of its manual."""
        texts = (page.read_text() for page in sorted(self.tree.glob(pages)))
        return [block for text in texts for block in re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)]


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    archive = subprocess.run(f"git archive {COMMIT}", shell=True, cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"git cannot give the release {COMMIT}. A shallow clone needs `git fetch --unshallow`.")
    release = Release(tmp_path_factory.mktemp("release"))
    subprocess.run(["tar", "-x"], cwd=release.tree, input=archive.stdout, check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(release.tree.parent)  # In the checkout, today's package would come first.
        assert Path(release.python("import yarn_grass; print(yarn_grass.__file__)")).is_relative_to(release.tree)
    return release


@pytest.fixture(autouse=True)
def _in_a_users_folder(release, tmp_path, monkeypatch):
    """Page N of the logs has N hits. A house's price is 3 * area + 5 * rooms + 7."""
    monkeypatch.chdir(tmp_path)
    readme = (release.tree / "README.md").read_text()
    request = '10.0.0.1 - - [05/Jan/2026:09:30:00 +0000] "GET /{} HTTP/1.1" 200 512\n'
    requests = [request.format(page) for page in range(1, 31) for _ in range(page)]
    houses = [(area, area % 7) for area in range(200)]
    files = {
        "README.md": readme,
        "books/readme.txt": readme,
        "job.py": (release.tree / "jobs/wordcount.py").read_text(),
        "top_pages.py": TOP_PAGES,
        **{f"logs/2026-01-0{day + 1}": "".join(requests[day::3]) for day in range(3)},
        "sales.csv": "region,amount\n" + "north,1.25\nsouth,2\n" * 100,
        "houses.csv": "area,rooms,price\n" + "".join(f"{a},{r},{3 * a + 5 * r + 7}\n" for a, r in houses),
        "mine.yaml": release.blocks("yaml", "docs/simulate.md")[0],
    }
    for name, content in files.items():
        write(tmp_path / name, content)
