"""What a job imports: its own modules, which must travel with it, and libraries, which workers preload."""

import ast
import os
import shutil
import site
import sys
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from yarn_grass.mapreduce.job_source import JobSource

_ALWAYS_SENT = ("mrjob", "yarn_grass")
_STATEFUL_STANDARD_MODULES = {"concurrent", "ctypes", "logging", "multiprocessing", "threading"}


@dataclass
class Imports:
    own: dict[str, list[Path]] = field(default_factory=dict)  # by top-level name: a file, or a package's folders
    libraries: set[str] = field(default_factory=set)

    @property
    def may_leave_state(self) -> bool:
        """Whether running the job's module may have left this process unfit to fork and run it again.

        OpenMP's threads would be missing, a log would have two handlers, and a registry would refuse a second entry.
        """
        tops = {name.partition(".")[0] for name in self.libraries}
        return bool(tops - sys.stdlib_module_names or tops & _STATEFUL_STANDARD_MODULES)

    def copy_own(self, folder: Path) -> None:
        skipped = shutil.ignore_patterns("__pycache__", ".*")
        for name, places in self.own.items():
            for place in places:
                if place.is_dir():
                    shutil.copytree(
                        place,
                        folder / name,
                        ignore=skipped,
                        dirs_exist_ok=True,
                        ignore_dangling_symlinks=True,
                    )
                else:
                    shutil.copy(place, folder)


def find_imports(source: JobSource) -> Imports:
    """Reads the source rather than watching it run, to find imports inside functions too."""
    imports = Imports()
    package = source.module.partition(".")[0]
    if "." in source.module and package not in _ALWAYS_SENT and (places := _places(package)):
        imports.own[package] = places
    unread = [Path(source.path), *_sources(imports.own.get(package, []))]
    while unread:
        for name in _imported_by(unread.pop()):
            top = name.partition(".")[0]
            if top in imports.own or top in _ALWAYS_SENT or top == "__main__":
                continue
            if (places := _places(top)) and not is_library(places[0]):
                imports.own[top] = places
                unread += _sources(places)
            elif name in sys.modules:  # One that the job has not loaded by now may never be needed.
                imports.libraries.add(name)
    return imports


def is_library(path: str | Path) -> bool:
    return os.path.abspath(path).startswith(_library_folders()) or "site-packages" in Path(path).parts


@cache
def _library_folders() -> tuple[str, ...]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return tuple(os.path.join(folder, "") for folder in folders)


def _places(top: str) -> list[Path]:
    try:
        spec = find_spec(top)
    except (ImportError, ValueError):
        return []
    if not spec:
        return []
    if spec.submodule_search_locations:
        folders = [Path(folder) for folder in spec.submodule_search_locations if os.path.isdir(folder)]
        # Any folder imports as a package, a folder of data named like a missing library too.
        return [folder for folder in folders if spec.origin or any(folder.rglob("*.py"))]
    return [Path(spec.origin)] if spec.has_location and spec.origin and os.path.isfile(spec.origin) else []


def _sources(places: list[Path]) -> list[Path]:
    return [file for place in places for file in (place.rglob("*.py") if place.is_dir() else [place])]


def _imported_by(file: Path) -> Iterator[str]:
    try:
        tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError, OSError):
        return  # The job cannot be importing this one.
    for node in ast.walk(tree):
        match node:
            case ast.Import(names):
                yield from (alias.name for alias in names)
            case ast.ImportFrom(str(module), _, 0):
                yield module
            case ast.Call(
                ast.Name("import_module" | "__import__") | ast.Attribute(attr="import_module"),
                [ast.Constant(str(module)), *_],
            ) if module[:1].isidentifier():
                yield module
