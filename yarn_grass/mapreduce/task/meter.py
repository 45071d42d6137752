"""How far an attempt has got, and where in its input it is."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from operator import length_hint
from typing import TypeVar

_Item = TypeVar("_Item")


class Meter:
    """Costs the hot loops nothing: they walk a list's own iterator, and `probe` asks it what is left."""

    def __init__(self) -> None:
        self.place: Callable[[int | None], str] = lambda line: ""  # from a line's index in the block, if known
        self._beats = 0
        self._working = 0
        self._block: list[bytes] = []
        # Replaced whole, since another thread reads it: the shares before and after the block, and the walk.
        self._state: tuple[float, float, int, Iterator[object]] = (0.0, 0.0, 0, iter(()))

    def beat(self) -> None:
        self._beats += 1

    def reach(self, share: float) -> None:
        self.enter([], share, share)

    def enter(self, block: list[bytes], share_before: float, share_after: float) -> None:
        """A reader is about to hand out this block of lines."""
        self._block = block
        self._state = (share_before, share_after, 0, iter(()))
        self.beat()

    def walk(self, items: list[_Item], block: list[bytes]) -> Iterator[_Item]:
        """An iterator over items, one for each line of a block, which a filter may have made from ours."""
        iterator = iter(items)
        before, after, _, _ = self._state
        self._state = (before, after, len(items) if block is self._block else 0, iterator)
        return iterator

    @contextmanager
    def working(self) -> Iterator[None]:
        """Around a long step of our own, such as a sort, which cannot hang and so counts as life."""
        self._working += 1
        try:
            yield
        finally:
            self._working -= 1

    def probe(self) -> tuple[float, object]:
        before, after, count, iterator = self._state
        left = length_hint(iterator)
        within = max(0, count - left - 1) / count if count else 0.0
        return before + (after - before) * within, (self._beats, left, self._working and time.monotonic())

    def where(self) -> str:
        _, _, count, iterator = self._state
        return self.place(count - length_hint(iterator) - 1 if count else None)
