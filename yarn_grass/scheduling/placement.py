"""Where to ask for slots: near the input, and never all on one node, which would leave a copy nowhere to go."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

# How long a slot is held out for another node, before one on the same node will do.
_SPREAD_WAIT_S = 3.0


@dataclass(frozen=True)
class Ask:
    count: int
    near: tuple[str, ...]  # one on each of these, if possible
    never_on: frozenset[str]


class Placement:
    def __init__(self, nodes: Sequence[str]) -> None:
        """`nodes` are the cluster's, the least busy first."""
        self._nodes = dict.fromkeys(nodes)
        self._avoided: set[str] = set()
        self._crowded_since: float | None = None

    def avoid(self, node: str) -> None:
        """Never nearly all: by then the fault is the job's, and it must be free to fail."""
        if len(self._avoided | {node}) <= len(self._nodes) * 2 / 3:
            self._avoided.add(node)

    def ask(self, missing: int, used: Collection[str], holding_input: Sequence[str], now: float) -> Ask:
        """A preference is only a hint to YARN, so the last slot is asked for once the others' nodes are known."""
        never_on = set(self._avoided)
        others = [node for node in self._nodes if node not in used and node not in never_on] if missing else []
        if len(used) == 1 and others:
            self._crowded_since = now if self._crowded_since is None else self._crowded_since
            if now - self._crowded_since < _SPREAD_WAIT_S:
                never_on.update(used)
        else:
            self._crowded_since = None
        count = missing - 1 if not used and missing > 1 and len(others) > 1 else missing
        free = set(others)
        near = dict.fromkeys(node for node in (*holding_input, *others) if node in free)
        return Ask(count, tuple(near)[:count], frozenset(never_on))
