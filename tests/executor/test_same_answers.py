"""Where sending things once, and keeping them loaded, could give another answer than a process pool does."""

import gc
import os
import random
import sys
import threading
import time
import weakref
from concurrent.futures import CancelledError
from functools import partial
from itertools import count, islice, repeat

import numpy as np
import pytest

import yarn_grass
from tests.executor import calls
from tests.running import wait_for

SCALE = 1
RATES = ALSO_RATES = {"tax": 1}


@pytest.fixture
def patient(monkeypatch):
    """However loaded the machine is, `map` has time to read ahead."""
    monkeypatch.setattr("yarn_grass.executor.mapping._START_S", 600)


@pytest.mark.parametrize("size", [100, 10_000])
def test_arguments_that_share_an_object_still_do(pool, size):
    def step(weights, holder):
        holder["weights"] += 1
        return weights[0]

    weights = np.zeros(size)
    assert pool.submit(step, weights, holder={"weights": weights}).result() == 1
    assert list(pool.map(step, [weights], [{"weights": weights}])) == [1]


def test_a_method_or_partial_starts_each_call_from_its_data_as_it_was(pool):
    class Total:
        sum = 0

        def add(self, name):
            self.sum += name
            return self.sum

        __call__ = add

    total, grow = Total(), partial(lambda item, items: items.append(item) or len(items), items=[])
    assert pool.submit(total.add, name=1).result() == 1
    for function in (total.add, total, grow, partial(Total.add, total), [0, 1, 2, 3, 4, 5].pop):
        assert [pool.submit(function, 1).result() for _ in range(5)] == [1] * 5
        assert list(pool.map(function, [1] * 5)) == [1] * 5


def test_the_global_generator_is_not_copied_for_each_call(pool):
    assert len(set(pool.map(random.uniform, [0] * 9, [1] * 9))) == 9


def test_a_function_and_its_arguments_share_their_globals(pool):
    class Model:
        def see(self):
            return SCALE, ALSO_RATES["tax"]

    def assigns(model):
        global SCALE
        SCALE = 7
        return model.see()[0]

    def changes(model):
        RATES["tax"] = 7
        return model.see()[1]

    def sets_a_member(see):
        calls.wait_for = lambda _: 7
        return see()

    def sets_an_attribute(see):
        Model.rate = 7
        return see()

    def relays(first, second):
        return first(second)

    for function, argument in [
        (assigns, Model()),
        (changes, Model()),
        (sets_an_attribute, lambda: Model.rate),
        (sets_a_member, lambda begun=calls.begun: begun.__globals__["wait_for"](None)),
    ]:
        assert pool.submit(function, argument).result() == 7
        assert pool.submit(relays, function, argument).result() == 7
        assert list(pool.map(function, [argument] * 3)) == [7] * 3
        assert list(pool.map(partial(relays, function), repeat(argument, 3))) == [7] * 3


def test_two_closures_that_are_alike_stay_two(pool):
    def counter():
        seen = []
        return lambda: seen.append(1) or len(seen)

    assert (
        pool.submit(lambda counters: [each() for each in counters], [counter() for _ in range(20)]).result() == [1] * 20
    )


def test_items_are_sent_as_they_were_when_map_was_called(pool, patient):
    def reusing(row):
        for row[0] in range(1000):
            yield row

    rows, objects = [[1] for _ in range(1000)], np.array([{1} for _ in range(1000)])
    maps = [pool.map(sum, each) for each in (rows, iter(rows), objects)]
    for each in (*rows, *objects):
        each.clear()
    assert [sum(each) for each in maps] == [1000] * 3
    assert list(pool.map(sum, reusing([0]))) == list(range(1000))
    maps = [pool.map(abs, (step for _ in range(1000))) for step in range(3)]
    assert [sum(each) for each in maps] == [0, 1000, 2000]


def test_an_inputs_error_is_raised_by_map_and_an_endless_input_is_read_only_so_far(pool, patient, monkeypatch):
    with pytest.raises(ZeroDivisionError):
        pool.map(abs, (1 // (500 - number) for number in count()))
    monkeypatch.setattr("yarn_grass.executor.mapping._MOST_CALLS", 1000)
    assert list(islice(pool.map(abs, numbers := count()), 5000)) == list(range(5000))
    assert next(numbers) < 10_000


def test_a_long_list_is_packed_ahead_only_up_to_a_size(pool, monkeypatch):
    monkeypatch.setattr("yarn_grass.executor.mapping._MOST_BYTES", 100_000)
    packed = []

    class Item:
        def __reduce__(self):
            packed.append(self)
            return bytes, (b"x" * 10_000,)

    results = pool.map(len, [Item() for _ in range(5000)])
    assert len(packed) < 5000
    assert list(results) == [10_000] * 5000


def test_map_does_not_wait_to_fill_its_window_from_a_generator_that_has_slowed(pool):
    returned, taken = threading.Event(), count()

    def backlog():
        yield from range(2000)
        while not returned.wait(0.01) and next(taken) < 3000:
            yield 0

    results = pool.map(abs, backlog())
    returned.set()
    assert next(taken) < 3000
    assert list(islice(results, 2000)) == list(range(2000))


def test_a_chain_of_unread_maps_runs_in_full():
    with yarn_grass.Executor(1) as pool:
        results = range(500)
        for _ in range(4):
            results = pool.map(abs, (each + 1 for each in results), buffersize=20)
    assert list(results) == list(range(4, 504))


def test_a_class_is_kept_only_while_a_result_may_need_it(monkeypatch):
    def new_object():
        return type("Passing", (), {})()

    monkeypatch.setattr("yarn_grass.executor.parcels._KEPT", 0)
    with yarn_grass.Executor(1) as pool:
        results, future = pool.map(lambda each: each, [new_object()]), pool.submit(lambda each: each, new_object())
        gc.collect()
        kinds = [weakref.ref(type(each)) for each in (future.result(), *results)]
        del results, future
        wait_for(lambda: gc.collect() >= 0 and not any(kind() for kind in kinds))


def test_a_call_that_was_cancelled_never_runs_though_calls_go_in_batches(tmp_path):
    with yarn_grass.Executor(2) as pool:
        futures = [pool.submit(calls.note, tmp_path, each) for each in range(300)]
        cancelled = {each for each in range(299, 0, -2) if futures[each].cancel()}
    assert {each for each in range(300) if not calls.beginnings(tmp_path, each)} == cancelled


def test_what_is_changed_after_map_returns_is_not_seen(pool):
    numbers, by_name, shared = np.ones(2000), dict.fromkeys(range(2000), 1), [1]
    results = pool.map(lambda a, b, c: a + b + c[0], numbers, by_name.values(), repeat(shared), buffersize=10)
    numbers[:], by_name[1999], shared[0] = 0, 0, 0
    assert set(results) == {3}


def test_a_class_attribute_that_was_deleted_is_gone():
    class Base:
        rate = 1

    class Child(Base):
        pass

    with yarn_grass.Executor(1) as pool:
        for _ in range(2):
            assert pool.submit(lambda: Child.rate).result() == 1
            Child.rate = 2
            assert pool.submit(lambda: Child.rate).result() == 2
            del Child.rate


def test_a_calls_own_child_does_not_answer_for_it(pool):
    def forks():
        if not (child := os.fork()):
            sys.exit(3)
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

    assert pool.submit(forks).result() == 3


def test_an_os_error_that_cannot_be_pickled_keeps_its_fields(pool):
    class GoneError(OSError):
        pass

    def fails():
        error = GoneError(2, "gone", "a.txt")
        error.lock = threading.Lock()
        raise error

    error = pool.submit(fails).exception()
    assert (type(error), error.filename, str(error)) == (GoneError, "a.txt", "[Errno 2] gone: 'a.txt'")


def test_cancel_futures_reaches_calls_that_went_out_in_a_batch():
    with yarn_grass.Executor(2) as pool:
        for future in [pool.submit(time.sleep, 0) for _ in range(1000)]:
            future.result()
        futures = [pool.submit(time.sleep, 0.2) for _ in range(300)]
        futures[0].result()
        pool.shutdown(cancel_futures=True)
    assert sum(future.cancelled() or isinstance(future.exception(), CancelledError) for future in futures) > 150
