"""Random generators in forked tasks, made to behave as they would in a process of their own. For tasks that inherit the
caller's class, a dry run shows what the job's modules do to them.

On Hadoop each task starts Python afresh. A generator with no seed then draws other numbers in every task, and one
with a seed draws the same. A fork copies both kinds alike. So `Generators` lists, once, those that exist before the
fork, and `renew` gives each attempt new entropy for the first kind and the seeded state of the second.

What the job's module makes or seeds while it runs in an attempt needs no help. Where the module ran only in the
caller, `seeding.py` says what it would have done.

The caller's own generators cannot say: its main block may have seeded one, or drawn from it, and on Hadoop a task
runs no main block. So the modules are run again in two dry runs. A generator that ends in the same state in both is
seeded, and that is the state in which a task on Hadoop would find it.
"""

import __future__

import ast
import gc
import random
import re
import sys
import tempfile
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from functools import partial, wraps
from importlib import import_module
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn
from weakref import WeakValueDictionary

from mrjob.job import MRJob

from yarn_grass.engine.jobs.dry_runs import dry_runs
from yarn_grass.engine.jobs.imports import SourceFile, read_source
from yarn_grass.importing import file_of
from yarn_grass.pool.forking import instances
from yarn_grass.pool.randomness import generator_kinds, is_generator, parts_of, reseed, set_state, state_of, unseeded

# By a generator's name, the state that the job's modules leave it in, or None if that differs from task to task.
Seeding = Mapping[str, Any]
GLOBAL_NAMES = ("random", "numpy.random", "torch")
# By bundle, for workers that are forks of the client.
FOR_FORKS: "WeakValueDictionary[Path, Generators]" = WeakValueDictionary()

_SEEDS = re.compile(rb"seed\w*\(", re.IGNORECASE)
_LONG_NUMBER = re.compile(rb"\b(?:0[xX](?:_?[0-9a-fA-F]){25,32}|[1-9](?:_?[0-9]){29,38})\b")
_SCRIPT = "__job__"  # Under this name a script does not run its main block.


class _Marks:
    """What tells whether the job has seeded a global generator. numpy's shows that by itself."""

    random_is_seeded = False
    our_torch_seed: int | None = None


class Generators:
    """Those of this process, apart from the ones that an attempt makes."""

    def __init__(self, seeding: Seeding, module_names: Iterable[str] = (), search: bool = True) -> None:
        """`module_names` are the job's own modules, of which some may be loaded. `search` finds all the others."""
        self._module_names = list(module_names)
        named = named_generators(self._module_names)
        self._global_states = {name: seeding.get(name) for name in GLOBAL_NAMES}
        self._seeded = [(named[name], state) for name, state in seeding.items() if state and name in named]
        self._unseeded = [named[name] for name, state in seeding.items() if not state and name in named]
        known = [*self._unseeded, *(generator for generator, _ in self._seeded), *global_generators().values()]
        settled = {id(part) for generator in known for part in parts_of(generator)}
        if search:
            others = unseeded([generator for generator in _instances() if id(generator) not in settled])
            written = _long_numbers_in(self._module_names) if others else set()
            self._unseeded += [each for each in others if getattr(parts_of(each)[-1], "entropy", None) not in written]

    def watch(self) -> None:
        """In a worker. The job's modules may already have taken the functions that this replaces."""
        namespaces = [vars(sys.modules[name]) for name in self._module_names if name in sys.modules]
        _note_seeding(namespaces)

    def renew(self) -> None:
        """In an attempt, before any of the job's code."""
        for generator in self._unseeded:
            reseed(generator)
        for generator, state in self._seeded:
            set_state(generator, state)
        renew_globals(self._global_states)


def seeded_states() -> dict[str, object]:
    """The state of each global generator that the job has seeded, by name. They can be compared and pickled."""
    return {name: state_of(generator) for name, generator in global_generators().items() if _job_seeded(name)}


def seeding_during(load: Callable[[], None]) -> Seeding:
    """What `load` does to the global generators of a new worker, as a library may when it is imported."""
    _note_seeding([])
    load()
    states = seeded_states()
    if "torch" in states and sys.modules["torch"].initial_seed() >> 32:  # Its own choice is a larger number.
        del states["torch"]
    return states


def renew_globals(states: Seeding) -> None:
    """Those with no state here get new entropy."""
    for name, generator in global_generators().items():
        if state := states.get(name):
            if name == "numpy.random":
                generator.seed(0)  # for `_job_seeded`
            set_state(generator, state)
        elif name != "random":  # which does this by itself after a fork
            reseed(generator)
            if name == "torch":
                _Marks.our_torch_seed = generator.initial_seed()
    _Marks.random_is_seeded = bool(states.get("random"))


def global_generators() -> dict[str, Any]:
    found = {"random": vars(random)["_inst"]}
    if legacy := sys.modules.get("numpy.random.mtrand"):
        found["numpy.random"] = legacy._rand
    if default := getattr(sys.modules.get("torch"), "default_generator", None):
        found["torch"] = default
    return found


def named_generators(module_names: Iterable[str]) -> dict[str, Any]:
    """Those that are globals of these modules, or attributes of their classes."""
    found: dict[str, Any] = {}
    for module in filter(sys.modules.__contains__, module_names):
        members = dict(vars(sys.modules[module]))
        for name, value in list(members.items()):
            if issubclass(type(value), type):
                members |= {f"{name}.{attribute}": member for attribute, member in vars(value).items()}
        found |= {f"{module}:{name}": value for name, value in members.items() if is_generator(type(value))}
    shared = set(map(id, global_generators().values()))
    return {name: generator for name, generator in found.items() if id(generator) not in shared}


def _job_seeded(name: str) -> bool:
    generator = global_generators()[name]
    if name == "numpy.random":
        return not unseeded([generator])
    return _Marks.random_is_seeded if name == "random" else generator.initial_seed() != _Marks.our_torch_seed


def _note_seeding(namespaces: list[dict[str, Any]]) -> None:
    def noting(original: Callable[..., None]) -> Callable[..., None]:
        @wraps(original)
        def noted(*arguments: Any, **keywords: Any) -> None:
            original(*arguments, **keywords)
            given = arguments[0] if arguments else keywords.get("a", keywords.get("state"))
            _Marks.random_is_seeded = given is not None

        return noted

    for original in (random.seed, random.setstate):
        if not hasattr(original, "__wrapped__"):
            replacement = noting(original)
            for namespace in (vars(random), *namespaces):
                namespace.update({name: replacement for name, value in namespace.items() if value is original})


def _long_numbers_in(module_names: Iterable[str]) -> set[int]:
    """numpy advises a seed of 128 bits, which looks like its own entropy unless the job's source spells it out."""
    paths = filter(None, (file_of(sys.modules.get(name)) for name in module_names))
    files = filter(None, map(read_source, paths))
    return {int(number, 0) for file in files for number in _LONG_NUMBER.findall(file.content)}


def _with_heirs(kind: type) -> list[type]:
    heirs: list[type] = type.__subclasses__(kind)
    return [kind, *(each for heir in heirs for each in _with_heirs(heir))]


def _instances() -> list[Any]:
    was_frozen = gc.get_freeze_count()
    gc.unfreeze()  # Frozen objects are not listed.
    # Listing everything writes to every page, which a fork must then copy. But only an instance of a class that is
    # written in Python refers to its class.
    referrers = partial(gc.get_referrers, *_with_heirs(random.Random))
    found = instances(generator_kinds(), gc.get_objects if "numpy.random" in sys.modules else referrers)
    if was_frozen:
        gc.freeze()
    # tempfile minds forks by itself, and its generator is the slow kind to judge: used, and with no seed.
    tempfiles = getattr(vars(tempfile)["_name_sequence"], "_rng", None)
    return [each for each in found if is_generator(type(each)) and each is not tempfiles]


class _Enough(BaseException):
    """The modules have gone on to make a job, so the rest is a driver's."""


def seeding_by(modules: Mapping[str, SourceFile], roots: Collection[str]) -> Seeding:
    """`roots` are those of `modules` that define the job."""
    if not named_generators(modules) and not any(_SEEDS.search(file.content) for file in modules.values()):
        return {}
    first, second = (states or {} for states in dry_runs([partial(_states_after, modules, roots)] * 2))
    return {name: state if state == second[name] else None for name, state in first.items() if name in second}


def _states_after(modules: Mapping[str, SourceFile], roots: Collection[str]) -> Seeding:
    MRJob.__init__ = _enough  # type: ignore[method-assign]
    renew_globals({})
    finder = _Rerunner(modules)
    sys.meta_path.insert(0, finder)
    for name in modules:
        sys.modules.pop(name, None)
    with suppress(_Enough):
        for name in sorted(modules.keys() & roots):
            with suppress(ImportError):
                import_module(_SCRIPT if name == "__main__" else name)
    sys.modules.update(finder.begun)
    generators = global_generators() | named_generators(modules)
    return {name: state_of(generator) for name, generator in generators.items()}


class _Rerunner:
    """A finder and a loader that runs a module statement by statement, and passes over those that fail."""

    def __init__(self, modules: Mapping[str, SourceFile]) -> None:
        self._files = {_SCRIPT if name == "__main__" else name: file for name, file in modules.items()}
        self.begun: dict[str, ModuleType] = {}

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name not in self._files:
            return None
        loader = SourceFileLoader(name, self._files[name].path)
        loader.exec_module = self._run  # type: ignore[method-assign]
        return spec_from_file_location(name, loader.path, loader=loader)

    def _run(self, module: ModuleType) -> None:
        file, flags = self._files[module.__name__], 0
        self.begun["__main__" if module.__name__ == _SCRIPT else module.__name__] = module
        with suppress(SyntaxError):
            for statement in ast.parse(file.content).body:
                code = compile(ast.Module([statement], []), file.path, "exec", flags, dont_inherit=True)
                flags |= code.co_flags & __future__.annotations.compiler_flag
                with suppress(Exception, SystemExit):
                    exec(code, vars(module))


def _enough(*_: object, **__: object) -> NoReturn:
    raise _Enough
