import signal
from contextlib import suppress

import pytest

from yarn_grass.exits import clean_exit


def test_a_second_signal_does_not_cut_the_clean_up_short():
    cleaned = []
    with pytest.raises(SystemExit) as ended, clean_exit():
        try:
            signal.raise_signal(signal.SIGTERM)
        finally:
            signal.raise_signal(signal.SIGINT)
            cleaned.append(True)
    assert (ended.value.code, cleaned) == (143, [True])


def test_a_signal_that_was_swallowed_does_not_disarm_the_next():
    with pytest.raises(SystemExit), clean_exit():
        with suppress(BaseException):
            signal.raise_signal(signal.SIGINT)
        signal.raise_signal(signal.SIGINT)
