"""Tracebacks as the author of a job wants to see them."""

import traceback
from types import FrameType


def users_traceback(error: BaseException) -> str:
    """From the first frame that is not ours. If all are, the fault is ours, and all are shown."""
    frame = error.__traceback__
    while frame and _is_ours(frame.tb_frame):
        frame = frame.tb_next
    shown = frame or (None if isinstance(error, SyntaxError) else error.__traceback__)
    return "".join(traceback.format_exception(type(error), error, shown)).rstrip()


def raised_by_us(error: BaseException) -> bool:
    *_, (innermost, _line) = traceback.walk_tb(error.__traceback__)
    return _is_ours(innermost)


def _is_ours(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith("yarn_grass.")
