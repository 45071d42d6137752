"""Every setting, with its default and how it is read. deploy/watch.yaml explains those of `watch`."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from yarn_grass.errors import UsageError
from yarn_grass.units import MIB, parse_duration, parse_share, parse_size

_YES, _NO = ("true", "yes", "on"), ("false", "no", "off")


def _setting(default: Any = None, parse: Callable[[str], Any] = str) -> Any:
    return field(default=default, metadata={"parse": parse})


def _duration(text: str) -> float:
    if (seconds := parse_duration(text)) <= 0:
        raise UsageError(f"{text!r} must be more than zero.")
    return seconds


def _count(text: str) -> int:
    if not text.isdecimal() or len(text) > 9:
        raise UsageError(f"{text!r} is not a whole number, such as 3.")
    return int(text)


def _from_one(text: str) -> float:
    try:
        if 1 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise UsageError(f"{text!r} is not a number from 1 up, such as 2 or 1.5.")


def _rate(text: str) -> float:
    return math.inf if text.lower() == "unlimited" else _from_one(text)


def _flag(text: str) -> bool:
    if text.lower() not in (*_YES, *_NO):
        raise UsageError(f"{text!r} is not true or false.")
    return text.lower() in _YES


@dataclass(frozen=True)
class Settings:
    resource_manager: str | None = _setting()
    webhdfs: str | None = _setting()
    user: str | None = _setting()
    datanode_host: str | None = _setting()
    staging_dir: str | None = _setting()
    request_timeout: float = _setting(30.0, _duration)
    container_timeout: float = _setting(1800.0, _duration)


@dataclass(frozen=True)
class WatchSettings:
    """Durations are in seconds. A tuple is a list of patterns."""

    interval: float = _setting(3.0, _duration)
    listen: str | None = _setting()
    request_budget: float = _setting(10.0, _rate)
    slow_reply: float = _setting(1.0, _duration)
    record_limit: int = _setting(64 * MIB, parse_size)

    late_factor: float = _setting(2.0, _from_one)
    late_by: float = _setting(20.0, parse_duration)
    stall_after: float = _setting(20.0, _duration)
    skew_factor: float = _setting(1.5, _from_one)
    accepted_for: float = _setting(30.0, parse_duration)
    slow_node_tasks: int = _setting(2, _count)
    slow_node_window: float = _setting(1800.0, _duration)
    launch_cost: float = _setting(5.0, parse_duration)
    launch_share: float = _setting(0.25, parse_share)

    kill_margin: float = _setting(2.0, _from_one)
    kill_polls: int = _setting(2, _count)
    kill_reducers: bool = _setting(False, _flag)
    kills_per_task: int = _setting(2, _count)
    kills_per_job: int = _setting(10, _count)
    kills_per_minute: int = _setting(6, _count)
    allow_owners: tuple[str, ...] = _setting(())
    allow_queues: tuple[str, ...] = _setting(())
    allow_jobs: tuple[str, ...] = _setting(())
    deny_owners: tuple[str, ...] = _setting(())
    deny_queues: tuple[str, ...] = _setting(())
    deny_jobs: tuple[str, ...] = _setting(())
    override_speculation: tuple[str, ...] = _setting(())
