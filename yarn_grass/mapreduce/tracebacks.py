"""Tracebacks as the author of a job wants to see them."""

import os
import traceback

import yarn_grass


def users_traceback(error: BaseException) -> str:
    """From the first frame that is not ours. If all are, the fault is ours, and all are shown."""
    ours = os.path.dirname(yarn_grass.__file__) + os.sep
    frame = error.__traceback__
    while frame and frame.tb_frame.f_code.co_filename.startswith(ours):
        frame = frame.tb_next
    shown = frame or (None if isinstance(error, SyntaxError) else error.__traceback__)
    return "".join(traceback.format_exception(type(error), error, shown)).rstrip()
