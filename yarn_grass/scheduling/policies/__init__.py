"""A policy says which rule a stage is under at this moment."""

from dataclasses import dataclass
from typing import Protocol

from yarn_grass.errors import UsageError, suggest
from yarn_grass.scheduling.decisions import Reason
from yarn_grass.scheduling.policies.rules import Greedy, ResourceAware, Rule

SWITCH_AT_WAVES = 2.0


class Policy(Protocol):
    def rule(self, waves_left: float) -> tuple[Rule, Reason]: ...


@dataclass(frozen=True)
class Fixed:
    always: Rule

    def rule(self, waves_left: float) -> tuple[Rule, Reason]:
        return self.always, Reason("fixed")


class Grass:
    """Slot time matters while there is other work to spend it on, and only the finish matters after."""

    _early, _late = ResourceAware(), Greedy()

    def rule(self, waves_left: float) -> tuple[Rule, Reason]:
        rule = self._late if waves_left <= SWITCH_AT_WAVES else self._early
        return rule, Reason("waves_left", waves_left, SWITCH_AT_WAVES)


# With no policy, no task is ever held by two slots at once.
POLICIES: dict[str, Policy | None] = {
    "none": None,
    "gs": Fixed(Greedy()),
    "ras": Fixed(ResourceAware()),
    "grass": Grass(),
}
DEFAULT_POLICY = "grass"


def policy_named(name: str) -> Policy | None:
    if name not in POLICIES:
        raise UsageError(f"There is no policy {name!r}. {suggest(name, POLICIES)}")
    return POLICIES[name]
