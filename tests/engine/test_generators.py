"""Random generators give what they would give on Hadoop, where each task is a new process."""

import json
import random
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from mrjob.job import MRJob

from tests.running import grass, pairs, run_job, write, write_job
from yarn_grass.engine.jobs import generators
from yarn_grass.pool.randomness import was_seeded

TASKS = 3
DRIVER = """
import json, random, sys
import numpy as np
import yarn_grass
from mrjob.job import MRJob
from yarn_grass.engine.jobs.generators import seeded_states
{top}

class Job(MRJob):
    ATTRIBUTE = random.Random()

    def mapper(self, _, line):
        yield line, {draws}

    def mapper_final(self):
        pass

if __name__ == "__main__":
    {main}
    job = Job(sys.argv[1:])
    with yarn_grass.make_runner(job, workers=2, split_size="whole") as runner:
        runner.run()
        print(json.dumps([value for _, value in job.parse_output(runner.cat_output())]))
"""


@pytest.fixture
def files(tmp_path):
    return [write(tmp_path / f"in-{number}", f"{number}\n") for number in range(TASKS)]


def drawn(files, top, draws, main="pass", options=()):
    """For each of `draws`, what each task got."""
    source = DRIVER.format(top=textwrap.dedent(top), draws=f"[{', '.join(draws)}]", main=main)
    script = write(files[0].with_name("driver.py"), source)
    output = subprocess.check_output([sys.executable, script, *files, *options], cwd=script.parent)
    return dict(zip(draws, map(list, zip(*json.loads(output), strict=True)), strict=True))


@pytest.mark.parametrize("options", [(), ("-r", "local")])
def test_no_two_tasks_draw_alike_from_a_generator_with_no_seed(files, options):
    top = """
    import os
    plain, used, modern, legacy = random.Random(), random.Random(), np.random.default_rng(), np.random.RandomState()
    by_pid, sequence = random.Random(os.getpid()), np.random.SeedSequence()
    hidden = [random.Random().random, np.random.default_rng().random, np.random.RandomState().standard_normal]
    used.random(), hidden[0](), hidden[2]()
    """
    names = ["plain", "used", "modern", "legacy", "by_pid", "self.ATTRIBUTE", "random", "np.random"]
    draws = [*(f"{name}.random()" for name in names), "hidden[0]()", "hidden[1]()", "hidden[2]()"]
    draws += ["np.random.default_rng(sequence.spawn(1)[0]).random()"]
    found = drawn(files, top, [*draws, "len(seeded_states())"], "random.seed(1); np.random.seed(1)", options)
    assert found.pop("len(seeded_states())") == [0] * TASKS
    assert {draw: len(set(values)) for draw, values in found.items()} == dict.fromkeys(draws, TASKS)


@pytest.mark.parametrize("options", [(), ("-r", "local")])
def test_every_task_starts_from_the_state_that_the_modules_seeded(files, options):
    write(files[0].with_name("helper.py"), "import numpy\ndef fix(number):\n    numpy.random.seed(number)")
    top = """
    import helper
    random.seed(42)
    random.random()
    helper.fix(0)
    plain, wide = random.Random(7), np.random.default_rng(2**127 + 5)
    hidden = [random.Random("text").random, np.random.default_rng(3).random, np.random.RandomState(4).random]
    hidden[0]()
    """
    twice = [random.Random(42), random.Random("text")]
    expected = {
        "random.random()": [twice[0].random() for _ in range(2)][1],
        "np.random.random()": np.random.RandomState(0).random(),
        "plain.random()": random.Random(7).random(),
        "wide.random()": np.random.default_rng(2**127 + 5).random(),
        "hidden[0]()": [twice[1].random() for _ in range(2)][1],
        "hidden[1]()": np.random.default_rng(3).random(),
        "hidden[2]()": np.random.RandomState(4).random(),
        "sorted(seeded_states())": ["numpy.random", "random"],
    }
    found = drawn(files, top, list(expected), "random.seed(9); np.random.random(); plain.random()", options)
    assert found == {draw: [value] * TASKS for draw, value in expected.items()}


def test_learning_what_a_module_seeds_repeats_none_of_its_effects(files):
    top = """
    with open("log", "a") as log:
        log.write("once")
    random.seed(42)
    """
    assert drawn(files, top, ["random.random()"]) == {"random.random()": [random.Random(42).random()] * TASKS}
    assert files[0].with_name("log").read_text() == "once"


def test_a_class_in_a_function_keeps_seeded_generators_apart_from_the_rest(files):
    seeded, unseeded = random.Random(5), random.Random()

    class Job(MRJob):
        def mapper(self, _, line):
            yield unseeded.random(), seeded.random()

        def mapper_final(self):
            pass

    found = dict(run_job(Job, *files, split_size="whole"))
    assert list(found.values()) == [random.Random(5).random()] * TASKS


def test_a_preloaded_library_is_as_if_each_task_had_imported_it(tmp_path, files):
    library = "import random\nrandom.seed(3)\nfree, fixed = random.Random(), random.Random(8)"
    write(tmp_path / "site-packages" / "library.py", library)
    script = write_job(
        tmp_path,
        """
        import library, random

        class Job(MRJob):
            def mapper(self, _, line):
                yield library.free.random(), [library.fixed.random(), random.random()]

            def mapper_final(self):
                pass
        """,
    )
    done = grass("run", script, *files, "--workers", 1, env={"PYTHONPATH": str(tmp_path / "site-packages")})
    assert list(dict(pairs(done.stdout)).values()) == [[random.Random(8).random(), random.Random(3).random()]] * TASKS


def test_a_seed_in_an_init_is_seen_and_a_draw_changes_the_state(tmp_path):
    script = write_job(
        tmp_path,
        """
        from random import random, seed
        from yarn_grass.engine.jobs.generators import seeded_states

        class Job(MRJob):
            def mapper_init(self):
                random()
                yield "before", list(seeded_states())
                seed(1)

            def mapper(self, _, line):
                first = seeded_states()
                yield "same", [list(first), first == seeded_states()]
                random()
                yield "drawn", first == seeded_states()
        """,
    )
    found = dict(pairs(grass("run", script, stdin=b"x").stdout))
    assert found == {"before": [], "same": [["random"], True], "drawn": False}


@pytest.mark.parametrize("draws", [0, 1, 312, 313, 5000])
@pytest.mark.parametrize("seed", [0, 42, -1, 2**200 + 1, 0.5, "some text", b"x" * 400, None])
def test_a_twisters_state_tells_whether_it_had_a_seed(seed, draws):
    generator = random.Random(seed)
    for _ in range(draws):
        generator.random()
    assert was_seeded(generator.getstate()[1], 20) == (seed is not None)


def test_without_numpy_a_librarys_own_kind_of_generator_is_still_found(monkeypatch):
    class Dice(random.Random):
        pass

    class LoadedDice(Dice):
        pass

    monkeypatch.delitem(sys.modules, "numpy.random", raising=False)
    made = [random.Random(), Dice(), LoadedDice()]
    found = generators._instances()
    assert all(each in found for each in made)


def test_a_seed_as_long_as_numpys_own_entropy_is_kept(files):
    seeded, unseeded = np.random.default_rng(0x8C3C010CB4754C905776BDAC5EE7501), np.random.default_rng()

    class Job(MRJob):
        def mapper(self, _, line):
            yield unseeded.random(), seeded.random()

    found = dict(run_job(Job, *files, split_size="whole"))
    assert list(found.values()) == [seeded.random()] * TASKS
