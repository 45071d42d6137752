"""Holding a mapper's pairs for its combiner without encoding them, where the job could not tell.

That is so under the stock JSON protocol, for exact `str` keys and immutable scalar values: they come back
from JSON as they went in, and cannot change after their `yield`.
"""

from collections.abc import Callable, Iterator
from itertools import chain, islice
from json.encoder import encode_basestring_ascii
from sys import getsizeof
from typing import Any

Pair = tuple[Any, Any]
Groups = Iterator[tuple[Any, Iterator[Any]]]

_SCALARS = frozenset({int, float, str, bool, type(None)})
_BATCH = 4096
_COST_PER_KEY = 280  # a slot in the dict, a list, and a sort key
_COST_PER_SLOT = 9
_SHARED_INTS = range(-5, 257)  # CPython makes these only once


class HeldPairs:
    def __init__(self, combine: Callable[[Groups], None], budget: int) -> None:
        self._combine = combine
        self._budget = budget
        self._groups: dict[str, list[Any]] = {}
        self._cost = 0

    def absorb(self, pairs: Iterator[Pair]) -> Iterator[Pair] | None:
        """Combines them all, or at the first that cannot be held, gives back all that is not yet combined."""
        groups = self._groups
        for first in pairs:
            for key, value in chain([first], islice(pairs, _BATCH)):
                # The one hot path: a count for a key that has been seen.
                if type(value) is int and type(key) is str:
                    try:
                        groups[key].append(value)
                        continue
                    except KeyError:
                        pass
                if type(key) is not str or type(value) not in _SCALARS:
                    return chain(self._release(), [(key, value)], pairs)
                self._hold(key, value)
            # Counts are costed by the batch, from its last.
            self._charge(_BATCH * _cost_of(value) if type(value) is int else _BATCH * _COST_PER_SLOT)
        self._flush()
        return None

    def _hold(self, key: str, value: Any) -> None:
        cost = _cost_of(value)
        if key in self._groups:
            self._groups[key].append(value)
        else:
            self._groups[key] = [value]
            cost += getsizeof(key) * 2 + _COST_PER_KEY
        self._charge(cost)

    def _charge(self, cost: int) -> None:
        self._cost += cost
        if self._cost > self._budget:
            self._flush()

    def _flush(self) -> None:
        groups = self._groups
        self._combine((key, iter(groups.pop(key))) for key in sorted(groups, key=encode_basestring_ascii))
        groups.clear()
        self._cost = 0

    def _release(self) -> Iterator[Pair]:
        while self._groups:
            key, values = self._groups.popitem()
            yield from ((key, value) for value in values)


def _cost_of(value: Any) -> int:
    return _COST_PER_SLOT + (0 if type(value) is int and value in _SHARED_INTS else getsizeof(value))
