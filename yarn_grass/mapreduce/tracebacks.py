"""Tracebacks as the author of a job wants to see them."""

import traceback


def users_traceback(error: BaseException) -> str:
    """From the first frame that is not ours. If all are, the fault is ours, and all are shown."""
    frame = error.__traceback__
    while frame and frame.tb_frame.f_globals.get("__name__", "").startswith("yarn_grass."):
        frame = frame.tb_next
    shown = frame or (None if isinstance(error, SyntaxError) else error.__traceback__)
    return "".join(traceback.format_exception(type(error), error, shown)).rstrip()
