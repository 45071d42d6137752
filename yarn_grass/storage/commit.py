"""An output folder appears whole, by one rename, or not at all. The marker files beside its parts say whether it is
whole and which run made it.

A whole result has an empty `_SUCCESS`, as on Hadoop. A partial one has `_PARTIAL` instead, whose JSON says what was
left out. Both have an empty hidden file with the run's id in its name. Some readers take every file in a folder as
data, and an empty one gives them nothing to read. For the same reason, records that were skipped are kept in a hidden
folder beside the result, which has only an empty `_SKIPPED`.
"""

import hashlib
import json
import math
import os
import re
import secrets
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from yarn_grass.config.units import format_size
from yarn_grass.errors import UsageError, YarnGrassError
from yarn_grass.storage.location import FileStatus, Location

SUCCESS, PARTIAL, SKIPPED = "_SUCCESS", "_PARTIAL", "_SKIPPED"
Marker = dict[str, Any]  # what _PARTIAL holds
_PARTIAL_VERSION = 1
_RUN_PREFIX = ".run-v2-"  # In version 1 the id was in the JSON of _SUCCESS or _PARTIAL.
_SKIPPED_PREFIX = ".skipped-v1-"  # and the run's id
_SIDE_FILES_PREFIX = ".side-files-v1-"  # and a digest of their names, which tells them from files that are added later
_OUR_JSON = b'{"format": "yarn-grass-'
_TASK_OUTPUT = re.compile(r"^part-|-[mr]-\d{5}")
# As we, Hadoop and Spark name them, with any of Hadoop's checksums. All that is more doubtful is the user's.
_PART = r"(part-([mr]-)?\d{5,}|\w+-[mr]-\d{5})(-[0-9a-f-]{36}(_\d{5})?[.-]c\d{3})?"
_SUFFIXES = r"(\.(gz|bz2|deflate|snappy|zst|zstd|lz4|xz|zlib|parquet|orc|avro|csv|json|txt))*"
_NAMED = rf"({_PART}{_SUFFIXES}|{SUCCESS}|{PARTIAL}|{SKIPPED})"
_OF_A_RESULT = re.compile(rf"([^/=]+=[^/=]*/)*({_NAMED}|\.{_NAMED}\.crc)|\.(run|side-files)-v\d+-\w+")

_LIST_FROM_FILES = 10  # in one folder; below this, asking for each is cheaper


def mark_files(run_id: str, partial: Mapping[str, Any] | None) -> dict[str, bytes]:
    """The content of each, by name."""
    if partial:
        return {_RUN_PREFIX + run_id: b"", PARTIAL: json.dumps(partial_mark(run_id, partial)).encode() + b"\n"}
    return {_RUN_PREFIX + run_id: b"", SUCCESS: b""}


def partial_mark(run_id: str, details: Mapping[str, Any]) -> Marker:
    return {"format": "yarn-grass-partial", "version": _PARTIAL_VERSION, "run": run_id, **details}


def is_committed_by(output: Location, run_id: str) -> bool:
    if (output / (_RUN_PREFIX + run_id)).entry():
        return True
    for entry in filter(None, ((output / name).entry() for name in (SUCCESS, PARTIAL))):
        with suppress(ValueError, KeyError, TypeError):  # Empty, or another program's.
            return bool(json.loads(entry.content())["run"] == run_id)
    return False


def read_partial(output: Location) -> Marker | None:
    """None for a whole result."""
    entry = (output / PARTIAL).entry()
    return json.loads(entry.content()) if entry else None


def is_reserved(name: str) -> bool:
    return name in (SUCCESS, PARTIAL, SKIPPED) or name.startswith((_RUN_PREFIX, _SIDE_FILES_PREFIX))


def skipped_beside(output: Location, run_id: str) -> Location:
    return output.parent / (_SKIPPED_PREFIX + run_id)


def files_in(folder: Location) -> dict[str, FileStatus]:
    """To any depth, by their paths from there. A link is not followed."""
    found: dict[str, FileStatus] = {}
    for entry in folder.children():
        name = entry.location.name
        if entry.is_folder and entry.location.link_target() is entry.location:
            found |= {f"{name}/{path}": file for path, file in files_in(entry.location).items()}
        else:
            found[name] = entry
    return found


def is_mark(file: FileStatus) -> bool:
    """A shell spells out `out/*`, so marks arrive among the inputs as if the user had named them."""
    name = file.location.name
    if file.is_stream or not is_reserved(name):
        return False
    return not file.size or b"".join(file.location.read(0, min(file.size, len(_OUR_JSON)))) == _OUR_JSON


def partial_inputs(files: Iterable[FileStatus]) -> list[Marker]:
    """The partial results that these files belong to, each as `describe_input` gives it."""
    folders: dict[str, Location] = {}
    climbed: set[str] = set()
    for file in files:
        for location in (file.location, file.location.link_target()):
            folder = folders.setdefault(str(location.parent), location.parent)
            # A job with several outputs puts its parts in folders beneath the mark.
            while _TASK_OUTPUT.search(location.name) and str(folder) not in climbed:
                climbed.add(str(folder))
                folder = folders.setdefault(str(folder.parent), folder.parent)
    found = []
    for name, folder in folders.items():
        if (entry := (folder / PARTIAL).entry()) and not entry.is_folder:
            content = b""
            with suppress(YarnGrassError):  # The name alone says that it is partial.
                content = entry.content()
            found.append(describe_input(name, content))
    return found


def describe_input(folder: str, mark: bytes) -> Marker:
    """Its coverage is None if the mark is damaged, or does not say."""
    try:
        coverage = json.loads(mark)["coverage"]
    except (ValueError, KeyError, TypeError, RecursionError):
        coverage = None
    return {"folder": folder, "coverage": coverage if type(coverage) in (int, float) and 0 <= coverage <= 1 else None}


def with_partial_inputs(own: Marker | None, inputs: Sequence[Marker], input_size: int | None) -> Marker | None:
    """A run's mark, given what its own bounds left out and which of its inputs were partial.

    Sizes of results say nothing of the data behind them, so the least complete input stands for all.
    """
    if not inputs:
        return own
    own = own or {"coverage": 1.0, "bound": {"reached": "partial_input"}, "input_size": input_size, "left_out": []}
    shares = [each["coverage"] for each in inputs]
    coverage = None if None in (own["coverage"], *shares) else own["coverage"] * min(shares)
    return own | {"coverage": coverage, "own_coverage": own["coverage"], "partial_inputs": list(inputs)}


def describe_partial(mark: dict[str, Any]) -> str:
    if "partial_inputs" not in mark:
        return _describe_bound(mark, mark["coverage"])
    first, *others = (each["folder"] for each in mark["partial_inputs"])
    sources = f"{first} and {len(others):,} more" if others else first
    share = "" if mark["coverage"] is None else f" It may stand on as little as {_share(mark['coverage'])} of the data."
    if mark["bound"]["reached"] == "partial_input":
        return f"This result is PARTIAL, since it was made from partial input: {sources}.{share}"
    return f"{_describe_bound(mark, mark['own_coverage'])} That input was itself partial: {sources}.{share}"


def describe_partial_input(partial_input: dict[str, Any]) -> str:
    return f"The input {partial_input['folder']} is a PARTIAL result, so this job's will be marked _PARTIAL too."


def _share(coverage: float) -> str:
    # Rounded down, so that a part never reads as 100%.
    percent = math.floor(coverage * 1000 + 1e-9) / 10
    return f"{percent:g}%" if percent else "under 0.1%"


def _describe_bound(mark: dict[str, Any], coverage: float) -> str:
    bound, share = mark["bound"], _share(coverage)
    if bound["reached"] == "deadline":
        why = f"to meet the deadline of {bound['deadline_s']:g} s"
    elif bound["reached"] == "coverage":
        why = f"for a coverage of {bound['coverage'] * 100:g}%"
    else:
        why = f"which put the top keys within {bound['max_error'] * 100:g}%"
    text = f"This result is PARTIAL: it stands on {share} of the input's {format_size(mark['input_size'])}, {why}."
    if "estimate" not in mark:
        return f"{text} Its values are not scaled up."
    if "max_error" in bound and bound["reached"] == "deadline":
        text += f" The top keys are not known to be within {bound['max_error'] * 100:g}%."
    return (
        f"{text} Values are estimates for all of it, with {mark['estimate']['confidence'] * 100:g}% intervals "
        f"(--seed {mark['seed']}). Keys that the sample lacks are missing."
    )


def staging_beside(output: Location, run_id: str) -> Location:
    """Beside the output, because a rename cannot cross file systems or HDFS's encryption zones."""
    return output.parent / f".yarn-grass-{run_id}"


def commit(
    parts: Mapping[str, tuple[Location, int]],
    staging: Location,
    output: Location,
    run_id: str,
    partial: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    skipped: Sequence[tuple[Location, int]] = (),
) -> None:
    """Publishes each part or side file, given as its file and expected size, under its path.

    `partial` says what a bound left out, and then the folder has `_PARTIAL` in place of `_SUCCESS`.
    """
    assembled = staging / "commit" / output.name  # Only a rename that keeps the name is strict through HttpFS.
    marks = (
        mark_files(run_id, partial) | dict.fromkeys(_side_files_mark(parts), b"") | ({SKIPPED: b""} if skipped else {})
    )
    already = _assemble(parts, assembled)
    for name, content in marks.items():
        if name not in already:
            (draft := staging / f"mark-{secrets.token_hex(4)}").write([content])
            draft.rename(assembled / name)
    saved = skipped_beside(output, run_id)
    lists = staging / "skipped" / saved.name
    if skipped and not saved.entry():
        lists.make_folder(private=True)
        _assemble({f"part-{number:05d}.jsonl": file for number, file in enumerate(skipped)}, lists)
        lists.rename(saved)
    try:
        if overwrite:
            _replace(output, assembled)
        else:
            assembled.rename(output)
    except BaseException:
        if skipped and not is_committed_by(output, run_id):
            saved.rename(lists)  # They go with the staging folder, unless the commit is made again.
        raise


def _assemble(parts: Mapping[str, tuple[Location, int]], folder: Location) -> Collection[str]:
    """Gives what was there already, from a master that died in the middle of this."""
    for inner in sorted({name.rpartition("/")[0] for name in parts} - {""}):
        (folder / inner).make_folder()
    folder.make_folder()
    already = files_in(folder)
    for name, (file, _) in parts.items():
        if name not in already:
            file.rename(folder / name)
    found = {name: entry.size for name, entry in files_in(folder).items() if not is_reserved(name)}
    expected = {name: size for name, (_, size) in parts.items()}
    if wrong := sorted({name for name, _ in found.items() ^ expected.items()}):
        raise YarnGrassError(f"{wrong[0]} in {folder} is not what its task wrote, so nothing was committed.")
    return already


def _side_files_mark(paths: Iterable[str]) -> list[str]:
    """Its name, if there are any."""
    others = sorted(os.fsencode(path) for path in paths if not _OF_A_RESULT.fullmatch(path))
    return [_SIDE_FILES_PREFIX + hashlib.sha256(b"\0".join(others)).hexdigest()[:32]] if others else []


def check_replaceable(output: Location, inputs: Iterable[FileStatus] = ()) -> None:
    """For --overwrite. It must hold a result, of any program, and nothing else that would be lost with that."""
    if not (entry := output.entry()):
        return
    refusal = f"--overwrite replaces only a job's result, and {output}"
    if output.link_target() is not output:
        raise UsageError(f"{refusal} is a link. Name {output.link_target()}, or remove the link.")
    if not entry.is_folder:
        raise UsageError(f"{refusal} is a file. Remove it, or name another output.")
    names = [each.location.name for each in output.children()]
    if names and SUCCESS not in names and PARTIAL not in names:
        raise UsageError(f"{refusal} has no {SUCCESS} or {PARTIAL}. Remove it, or name another output.")
    held = files_in(output)
    if not set(names).issuperset(_side_files_mark(held)):
        others = [path for path in held if not _OF_A_RESULT.fullmatch(path)]
        latest = max(others, key=lambda path: held[path].modified)
        raise UsageError(f"{refusal} also holds {latest}. Move that, or name another output.")
    place = f"{output.resolved()}/"
    folders = {str(each.parent): each for file in inputs for each in (file.location, file.location.link_target())}
    for file in folders.values():
        if f"{file.parent.resolved()}/".startswith(place):
            raise UsageError(f"{output} holds the input {file}, so it cannot be replaced. Name another output.")


def finish_replacing(output: Location) -> None:
    """After a crash in `_replace`: the earlier result is put back, unless the new one has taken its place."""
    if not (aside := _aside(output)).parent.entry():
        return
    if aside.entry() and (entry := output.entry()) and entry.is_folder and not output.children():
        output.delete()  # A pipeline has made it again, as with `mkdir -p`.
    if aside.entry() and not output.entry():
        aside.rename(output)
    if not aside.entry() or any((output / mark).entry() for mark in (SUCCESS, PARTIAL)):
        output.parent.sync()
        aside.parent.delete()


def _replace(output: Location, assembled: Location) -> None:
    """Where the two cannot be swapped, the earlier one waits outside the staging folder, which a failure removes."""
    finish_replacing(output)
    check_replaceable(output)  # Much may have been put there while the job ran.
    if not output.entry():
        assembled.rename(output)
        return
    earlier = output.children(lambda name: name.startswith(_RUN_PREFIX)) if (output / SKIPPED).entry() else []
    assembled.sync(with_contents=True)  # Or a power cut could keep the deletion and lose the new result.
    assembled.copy_access_from(output)
    if assembled.exchange(output):
        output.parent.sync()
    else:
        try:
            _aside(output).parent.make_folder(private=True)
            output.rename(_aside(output))
            assembled.rename(output)
        finally:
            finish_replacing(output)
    for mark in earlier:
        with suppress(YarnGrassError):  # It may be another user's, and the new result is in place.
            skipped_beside(output, mark.location.name.removeprefix(_RUN_PREFIX)).delete()


def _aside(output: Location) -> Location:
    return output.parent / f".replaced-{zlib.crc32(os.fsencode(output.name)):08x}" / output.name


def check_unchanged(files: Iterable[FileStatus]) -> None:
    """Tasks that read two versions of a file give an answer for neither."""
    by_folder = defaultdict(list)
    for file in files:
        by_folder[str(file.location.parent)].append(file)
    for siblings in by_folder.values():
        names = {file.location.name for file in siblings}
        if len(names) < _LIST_FROM_FILES:
            entries = [file.location.entry() for file in siblings]
        else:
            entries = [*siblings[0].location.parent.children(names.__contains__)]
        now = {entry.location.name: (entry.size, entry.modified) for entry in entries if entry}
        for file in siblings:
            if now.get(file.location.name) != (file.size, file.modified):
                raise YarnGrassError(
                    f"{file.location} changed while the job was reading it, so nothing was committed. "
                    "Run again on a copy, or once it is no longer being written."
                )
