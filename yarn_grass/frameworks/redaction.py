"""Keeping secrets out of the little text that is taken from a history: names, SQL and errors.

Settings are never shown. But a password from one may turn up in a query or an exception, so those are learned and
blanked. So is whatever is written as a secret usually is.
"""

import re
from collections.abc import Iterable

from yarn_grass.frameworks.reading import text

MOST_KEPT = 8000  # characters, until they are redacted. Far fewer are shown, so no cut leaves part of a secret.
_BLANK = "***"
_SHORTEST = 6  # A shorter value, such as "true", would blank ordinary words.
_NAMES = r"secret|passw(?:or)?d|pwd|token|credential|(?:access|api|account|private|encryption)[._ -]?key"
_SECRET_NAME = re.compile(_NAMES, re.IGNORECASE)
_QUOTED = r"""'[^']*'?|"[^"]*"?"""
_WRITTEN = [
    re.compile(rf"""(?:{_NAMES}|\bsig\b)[\w.-]{{0,100}}['"`]?\s*=>?\s*({_QUOTED}|[^\s&;,)]+)""", re.IGNORECASE),
    re.compile(rf"""(?:{_NAMES}|identified by)[\w.-]{{0,100}}['"`]?[\s:]+({_QUOTED})""", re.IGNORECASE),
    re.compile(r"://[^/\s:@]{0,200}:([^\s@]{1,500})@"),
    re.compile(r"\bBearer\s+(\S+)"),
]


class Redactor:
    def __init__(self) -> None:
        self._secrets: set[str] = set()

    def learn(self, settings: Iterable[tuple[str, object]]) -> None:
        for name, value in settings:
            if isinstance(value, str) and len(value) >= _SHORTEST:
                found = [value] if _SECRET_NAME.search(name) else []
                if "://" in value or _SECRET_NAME.search(value):
                    found += (each.strip("'\"") for pattern in _WRITTEN for each in pattern.findall(value[:MOST_KEPT]))
                self._secrets.update(each for each in found if len(each) >= _SHORTEST)

    def __call__(self, words: str) -> str:
        words = words[:MOST_KEPT]
        for secret in sorted((each for each in self._secrets if each in words), key=len, reverse=True):
            words = words.replace(secret, _BLANK)
        for pattern in _WRITTEN:
            words = pattern.sub(_blanked, words)
        return text(words)

    def label(self, words: str, most: int = 80) -> str:
        """On one short line."""
        line = " ".join(self(words).split())
        return line if len(line) <= most else f"{line[: most - 3]}..."


def redacted(value: object) -> str:
    """For text whose job's settings are not at hand."""
    return Redactor()(str(value)) if value else ""


def _blanked(found: re.Match[str]) -> str:
    start = found.start()
    return found[0][: found.start(1) - start] + _BLANK + found[0][found.end(1) - start :]
