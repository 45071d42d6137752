"""What is known about libraries that are written in C, C++ or Rust, whose effects Python does not announce.

The worker finds a file or socket in /proc only while it is open. So the calls with which well-known libraries write a
whole file are wrapped, to announce its path first. Where there is no /proc, the worker finds nothing, and any compiled
library counts as having effects unless it is known to have none of its own.
"""

import os
import sys
from collections.abc import Callable, Sequence
from functools import wraps
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from yarn_grass.importing import file_of, is_always_sent

WRITING_EVENT = "yarn_grass.library_writes"  # for audit hooks, with a path or a URI

# By module: each function or method, with the place and the name of its argument for the path.
_WRITERS = {
    "cv2": [("imwrite", 0, "filename")],
    "polars": [(f"DataFrame.write_{kind}", 1, "file") for kind in ("csv", "ipc", "json", "ndjson", "parquet")]
    + [(f"LazyFrame.sink_{kind}", 1, "path") for kind in ("csv", "ipc", "ndjson", "parquet")],
    "pyarrow.csv": [("write_csv", 1, "output_file")],
    "pyarrow.dataset": [("write_dataset", 1, "base_dir")],
    "pyarrow.feather": [("write_feather", 1, "dest")],
    "pyarrow.orc": [("ORCWriter.__init__", 1, "where")],
    "pyarrow.parquet": [("ParquetWriter.__init__", 1, "where")],
}
# These compute, and open files through Python or through the calls above.
_ANNOUNCING = {"numpy", "pandas", "pyarrow", "scipy", "sklearn", "regex", "rapidjson", "simplejson", "ujson", "orjson"}
# And those that we load ourselves, which a local task inherits from the client.
_ANNOUNCING |= {"charset_normalizer", "fastavro", "ijson", "markupsafe", "msgspec", "psutil", "yaml"}
_ANNOUNCING |= {"cramjam", "lz4", "xxhash", "zstandard"}


def may_act_unseen(module: str, path: str | None) -> bool:
    """Whether this is a compiled module whose effects only /proc would show."""
    top = module.partition(".")[0]
    # mypyc puts a package's compiled Python in a module of this name, outside the package.
    is_known = top in sys.stdlib_module_names or top in _ANNOUNCING or is_always_sent(top) or top.endswith("__mypyc")
    return not is_known and bool(path and path.endswith(tuple(EXTENSION_SUFFIXES)))


def loaded_that_may_act_unseen() -> str | None:
    """By the name that it was imported under, since Cython gives some modules a second."""
    for module in list(sys.modules.values()):
        if (path := file_of(module)) and (spec := vars(module).get("__spec__")) and may_act_unseen(spec.name, path):
            return str(spec.name)
    return None


class AnnouncedWriters:
    """Wraps those that are loaded, and as a finder, those that are imported later."""

    def install(self) -> None:
        for name in _WRITERS:
            if name in sys.modules:
                self._wrap_all(name, sys.modules[name])
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: Sequence[str] | None, _: object = None) -> ModuleSpec | None:
        if name not in _WRITERS or not (spec := PathFinder.find_spec(name, path)) or not spec.loader:
            return None
        load = spec.loader.exec_module

        def load_and_wrap(module: ModuleType) -> None:
            load(module)
            self._wrap_all(name, module)

        spec.loader.exec_module = load_and_wrap  # type: ignore[method-assign]
        return spec

    def _wrap_all(self, module_name: str, module: ModuleType) -> None:
        for name, place, keyword in _WRITERS[module_name]:
            class_name, _, attribute = name.rpartition(".")
            owner = getattr(module, class_name, None) if class_name else module
            if owner and hasattr(owner, attribute):  # Another version may lack it.
                setattr(owner, attribute, _announcing(getattr(owner, attribute), place, keyword))


def _announcing(write: Callable[..., Any], place: int, keyword: str) -> Callable[..., Any]:
    @wraps(write)
    def announced(*arguments: Any, **keywords: Any) -> Any:
        target = arguments[place] if place < len(arguments) else keywords.get(keyword)
        if isinstance(target, str | os.PathLike):
            sys.audit(WRITING_EVENT, os.path.expanduser(target))
        return write(*arguments, **keywords)

    return announced
