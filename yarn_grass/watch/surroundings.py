"""What a visit to one job needs to know of the rest of the cluster."""

from collections.abc import Sequence
from dataclasses import dataclass

from yarn_grass.hadoop.resource_manager import Application, Node


@dataclass(frozen=True)
class Surroundings:
    healthy_nodes: Sequence[Node] = ()
    slow_hosts: frozenset[str] = frozenset()

    def elsewhere(self, host: str | None, application: Application) -> tuple[int, int]:
        """How many other nodes are healthy, and how many of those have room for one of its containers."""
        others = [node for node in self.healthy_nodes if node.host != host]
        needed_mb = max(1, application.memory_mb // max(1, application.containers))
        return len(others), sum(node.free_memory_mb >= needed_mb for node in others)
