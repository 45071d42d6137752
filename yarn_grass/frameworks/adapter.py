"""What a framework's adapter must give, and the list of adapters.

To add a framework, write a package beside `mapreduce` whose module `adapter` has an `ADAPTER`, and name it in
`_PACKAGES`.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import IO, NamedTuple, Protocol

from yarn_grass.errors import ClusterError
from yarn_grass.frameworks.model import Attempt, Counts, Job, Stage
from yarn_grass.frameworks.reading import Warn
from yarn_grass.hadoop.cluster import Cluster
from yarn_grass.hadoop.resource_manager import Application, ResourceManager
from yarn_grass.scheduler.limits import Capabilities
from yarn_grass.scheduler.policy import Policy
from yarn_grass.storage.location import FileStatus, Location

_PACKAGES = ("mapreduce", "spark", "tez")

HistoryReader = Callable[[IO[bytes], Location, Warn], Iterator[Job]]  # of a file, given where it is
History = Callable[[Warn], Iterable[Job]]  # reads one that is in several files


class MasterAbsentError(ClusterError):
    """A job's ApplicationMaster has not registered yet, or has just ended. Either is normal."""


class DeniedError(ClusterError):
    """The job's ACL keeps us out. That is neither an outage nor a finished job."""


class NoHistoryError(ClusterError):
    """The message says where it was looked for, and what would make the framework keep one."""


class AttemptCounters(NamedTuple):
    """The counts are None until the attempt has reported."""

    so_far: Counts | None
    projected: Counts | None  # to its whole input
    activity: object  # which changes for as long as it works


class KillTerms(NamedTuple):
    """What a job says about the killing of one stage's attempts."""

    speculative: bool | None  # None if its settings cannot be read
    is_uber: bool
    is_steered: bool
    kills: Mapping[str, int]  # so far, by stage
    has_output_folder: bool  # Without one, its result is a side effect, which a relaunch would repeat.


class LiveJob(Protocol):
    """A running job whose attempts can be killed. Each method may send requests, and may raise ClusterError."""

    id: str

    def stages(self) -> list[Stage]:
        """Parents first. Their tasks need not list their attempts."""

    def attempts(self, task: str) -> list[Attempt]: ...

    def counters(self, stage: str, task: str, attempt: str, progress: float) -> AttemptCounters: ...

    def kill_terms(self, stage: str) -> KillTerms: ...

    def kill(self, task: str, attempt: str) -> None:
        """The only write. It returns before anything has happened, and does not wait for its turn."""

    def outcome_of(self, task: str, attempt: str) -> str: ...

    def how_to_group(self, size: int) -> str:
        """Advice on giving each of its tasks that many times the input."""


class Reporting(NamedTuple):
    """How far a running attempt's counts can be trusted."""

    lag_s: float  # They may be this old.
    shows_life: bool  # False where they stand still while it works


class AdvisedJob(Protocol):
    """A running job that can only be looked at. Its attempts have counts so far, and no share of progress."""

    id: str

    def running(self) -> list[Stage]:
        """The stages under way, with only their running attempts. Those began at a time on `time.monotonic`."""

    def finished(self, stage: Stage) -> Job:
        """That stage alone, with the latest of its attempts that have ended."""

    def reporting(self) -> Reporting: ...


class Wanted(NamedTuple):
    """Which past jobs are asked for."""

    ended_after_s: float
    includes: Callable[[Job], bool]  # given what is known of one before it is read
    applications: Mapping[str, Application]  # those that the ResourceManager remembers

    def includes_application(self, application: Application) -> bool:
        return self.includes(Job(application.id, owner=application.user, queue=application.queue))


class HistoryService(Protocol):
    """Where a cluster keeps the framework's past jobs."""

    def find(self, name: str, application: Application | None) -> Job:
        """By its own id, or its application's."""

    def recent(self, wanted: Wanted, say: Warn) -> Iterator[Job]: ...

    def check(self) -> str:
        """Says where histories can be read, or raises an error that says why they cannot."""


class Tuning(NamedTuple):
    """Settings of a framework's own speculation, with our model of what they do."""

    line: str
    policy: Policy | None
    note: str = ""  # to be said if it would save next to nothing


class Advisor(Protocol):
    """The framework's own words for `explain`'s advice on one job."""

    def remedy(self, change: str, stage: Stage | None, value: float | str) -> str | None:
        """The line that makes that change, if this release has one."""

    def speculation(self) -> Sequence[Tuning]:
        """As the job ran, and then what could be set, the most sparing first. Nothing if `steer` is the remedy."""


# Each from an application, and a function to call before each request.
OpenLiveJob = Callable[[Application, Callable[[], object]], LiveJob]
OpenAdvisedJob = Callable[[Application, Callable[[], object]], AdvisedJob]


class Acting(NamedTuple):
    capabilities: Capabilities
    connect: Callable[[ResourceManager], OpenLiveJob]


class Advising(NamedTuple):
    connect: Callable[[ResourceManager], OpenAdvisedJob]


class Listing(NamedTuple):
    why: str  # that nothing more can be done while it runs


@dataclass(frozen=True)
class Adapter:
    name: str  # for people
    application_type: str  # as YARN gives it
    watching: Acting | Advising | Listing  # what can be known and done from outside a running job
    history_reader: Callable[[bytes], HistoryReader | None]  # for a file that begins so
    history_service: Callable[[Cluster, Warn], HistoryService]
    advisor: Callable[[Job], Advisor]
    without_history: str  # why an application may have left none
    # Of a folder's entries: the histories that are in several files, and the entries that are left.
    histories_among: Callable[[list[FileStatus]], tuple[list[History], list[FileStatus]]] = lambda entries: (
        [],
        entries,
    )
    reuses_processes: bool = False  # Then a task has no launch to make its time uneven, and a smaller delay tells.


@cache
def adapters() -> list[Adapter]:
    """Imported on first use, since their libraries are slow to load."""
    return [import_module(f"{__package__}.{package}.adapter").ADAPTER for package in _PACKAGES]


def framework_name(application_type: str) -> str:
    """For people. One that has no adapter goes by YARN's word."""
    adapter = adapter_for(application_type)
    return adapter.name if adapter else application_type


def framework_names() -> str:
    *others, last = (each.name for each in adapters())
    return f"{', '.join(others)} and {last}"


def adapter_for(application_type: str) -> Adapter | None:
    return next((each for each in adapters() if each.application_type == application_type.upper()), None)
