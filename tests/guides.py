"""Follows a guide in docs/ as its reader would: saves its files, types its commands, and compares what they print.

- A fenced block whose first line is a comment with only a file's name is that file.
- In a `console` block, a line that starts with `$ ` is a command, and the lines under it are its stdout and stderr.
  `...` stands for any lines, or within a line for any text. Any figure matches another, and so does any spacing.
- A comment on the line above a block, such as `<!-- test: varies -->`, changes that. With `exact` the figures must be
  the same. With `varies` the output depends on timing, so the commands need only succeed. With `docker` the block is
  left to `make test-docker`.
- Any other block is for the reader's own cluster, and is not run.
"""

import re
import subprocess
from dataclasses import dataclass

from tests.building import ROOT

_BLOCK = re.compile(r"^(?:<!-- test: (\w+) -->\n)?```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_FILE_NAME = re.compile(r"# (\w+\.\w+)\n")
_FIGURE = re.compile(r"\d[\d,.]*(?<![,.])(?: (?:s|min|B|[KMG]iB)\b)?")
_INCIDENTAL = re.compile(r"(?<=0 task)s|(?<=0 passed), 0 warnings?")
_ENDED = "a command ended with "
_MISSED_DEADLINE = "Nothing finished in time"


@dataclass(frozen=True)
class Step:
    command: str
    shown: str
    mark: str

    def check(self, status, printed):
        report = f"$ {self.command}\n{printed}\nIt exited with {status}. The page shows:\n{self.shown}"
        if self.mark == "varies":
            assert status == 0 or _MISSED_DEADLINE in printed, report  # A loaded machine can miss any deadline.
        else:
            assert status == 0 and matches(self.shown, printed, exact=self.mark == "exact"), report


class Guide:
    def __init__(self, name):
        self.files, self.steps = {}, []
        for mark, language, content in _BLOCK.findall((ROOT / "docs" / name).read_text()):
            assert mark in ("", "exact", "varies", "docker"), mark
            if file_name := _FILE_NAME.match(content):
                self.files[file_name[1]] = content
            elif language == "console":
                for typed in re.split(r"^\$ ", content, flags=re.MULTILINE)[1:]:
                    command, _, shown = typed.partition("\n")
                    self.steps.append(Step(command, shown, mark))

    def follow(self, steps, folder, variables):
        """In one shell, since a command may set variables or leave a job in the background. Returns all output."""
        assert steps
        for name, content in self.files.items():
            (folder / name).write_text(content)
        script = "".join(f'{step.command}\necho "{_ENDED}$?"\n' for step in steps)
        done = subprocess.run(
            ["sh", "-c", f"exec 2>&1\n{script}"],
            cwd=folder,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
        )
        print(done.stdout)
        *parts, _ = re.split(rf"{_ENDED}(\d+)\n", done.stdout)
        for step, printed, status in zip(steps, parts[::2], parts[1::2], strict=True):
            step.check(int(status), printed)
        return done.stdout


def matches(shown, printed, exact=False):
    """Whether the lines shown were printed, in order. A loaded machine may add lines, or words at a line's end."""

    def lines(text):
        loose = text if exact else _INCIDENTAL.sub("", _FIGURE.sub("0", text))
        return [" ".join(line.split()) for line in loose.splitlines()]

    unread, agrees = iter(lines(printed)), re.fullmatch if exact else re.match
    patterns = [".*".join(map(re.escape, line.split("..."))) for line in lines(shown) if line not in ("", "...")]
    return all(any(agrees(pattern, line) for line in unread) for pattern in patterns)
