"""The local file system."""

import errno
import os
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from yarn_grass.errors import YarnGrassError
from yarn_grass.hadoop.replicas import Copies
from yarn_grass.storage.location import CHUNK_BYTES, USUAL, FileStatus, Layout, Location

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2  # Linux's


class LocalLocation(Location):
    @classmethod
    def of(cls, path: str | os.PathLike[str]) -> "LocalLocation":
        # After a symbolic link, ".." is not the folder that the text suggests.
        return cls(os.path.realpath(path) if ".." in os.fspath(path).split("/") else os.path.abspath(path))

    def __str__(self) -> str:
        return self.path

    @property
    def uri(self) -> str:
        return f"file://{self.path}"

    def _at(self, path: str) -> "LocalLocation":
        return LocalLocation(path)

    def entry(self) -> FileStatus | None:
        try:
            status = os.stat(self.path)
        except (FileNotFoundError, NotADirectoryError):
            if os.path.islink(self.path):
                raise YarnGrassError(f"{self} is a link to nothing. Mend it or remove it.") from None
            return None
        except OSError as error:
            raise self._cannot("look at", error) from None
        is_folder = stat.S_ISDIR(status.st_mode)
        is_stream = not is_folder and not stat.S_ISREG(status.st_mode)
        return FileStatus(self, is_folder, status.st_size, status.st_mtime_ns, is_stream=is_stream)

    def children(self, wanted: Callable[[str], bool] = bool) -> list[FileStatus]:
        with self._explaining("list"):
            names = sorted(filter(wanted, os.listdir(self.path)))
        prefix = os.path.join(self.path, "")
        return [entry for name in names if (entry := LocalLocation(prefix + name).entry())]

    def read(self, offset: int, length: int, copies: Copies = Copies.ALL) -> Iterator[bytes]:
        try:
            with open(self.path, "rb", buffering=0) as file:
                file.seek(offset)
                while length:
                    if not (chunk := file.read(min(length, CHUNK_BYTES))):
                        raise YarnGrassError(f"{self} became shorter while it was being read. Run again.")
                    length -= len(chunk)
                    yield chunk
        except OSError as error:
            raise self._cannot("read", error) from None

    def write(self, chunks: Iterable[bytes], layout: Layout = USUAL) -> None:
        with self._explaining("write"), open(self.path, "xb") as file:
            file.writelines(chunks)

    def move_in(self, file: str | Path, on_chunk: Callable[[], None], layout: Layout = USUAL) -> None:
        with self._explaining("write"):
            if _passes_on_access(os.path.dirname(self.path)):
                self.write(chunks_of(file, on_chunk))
                return
            try:
                os.rename(file, self.path)
            except OSError as error:
                if error.errno != errno.EXDEV:
                    raise
                self.write(chunks_of(file, on_chunk))

    def make_folder(self, private: bool = False) -> None:
        with self._explaining("make the folder"):
            os.makedirs(self.path, mode=0o700 if private else 0o777, exist_ok=True)

    def rename(self, target: Location) -> None:
        if os.path.lexists(target.path):
            raise YarnGrassError(f"{target} already exists.")
        with self._explaining(f"make {target} from"):
            os.rename(self.path, target.path)

    def copy_access_from(self, other: Location) -> None:
        with self._explaining(f"give the group and permissions of {other} to"):
            os.chown(self.path, -1, os.stat(other.path).st_gid)
            for inherited in ("system.posix_acl_access", "system.posix_acl_default"):
                with suppress(OSError, AttributeError):  # It has none, or this system has no such ACLs.
                    os.removexattr(self.path, inherited)
            shutil.copystat(other.path, self.path)
            os.utime(self.path)

    def exchange(self, other: Location) -> bool:
        import ctypes  # Python has no call for this, and few runs need it.

        rename = getattr(ctypes.CDLL(None), "renameat2", None)
        paths = _AT_FDCWD, os.fsencode(self.path), _AT_FDCWD, os.fsencode(other.path)
        return bool(rename and rename(*paths, _RENAME_EXCHANGE) == 0)

    def sync(self, with_contents: bool = False) -> None:
        below = os.walk(self.path) if with_contents else ()
        paths = [os.path.join(folder, name) for folder, folders, files in below for name in (*files, *folders)]
        with self._explaining("write"):
            for path in (*paths, self.path):
                _fsync(path)

    def delete(self) -> None:
        if os.path.islink(self.path) or not os.path.isdir(self.path):
            with suppress(OSError):
                os.unlink(self.path)
            return
        try:
            shutil.rmtree(self.path, ignore_errors=True)
        finally:  # Ctrl-C in the middle of clearing up must not leave the rest.
            if os.path.isdir(self.path):
                self._open_up_folders()
                shutil.rmtree(self.path, ignore_errors=True)

    def resolved(self) -> str:
        return os.path.realpath(self.path)

    def link_target(self) -> Location:
        return LocalLocation(os.path.realpath(self.path)) if os.path.islink(self.path) else self

    def _open_up_folders(self) -> None:
        """Archives and jobs can leave folders that their owner may not write to."""
        for folder, children, _ in os.walk(self.path):
            for child in (Path(folder, name) for name in children):
                with suppress(OSError):  # gone by now, or another user's
                    if not child.is_symlink():
                        child.chmod(0o700)

    @contextmanager
    def _explaining(self, action: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise self._cannot(action, error) from None

    def _cannot(self, action: str, error: OSError) -> YarnGrassError:
        return YarnGrassError(f"Cannot {action} {self}: {error.strerror}.")


def _fsync(path: str) -> None:
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except PermissionError:  # as for a folder that may be written to and not listed
        os.sync()
        return
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # Some network file systems cannot sync a folder.
            raise
    finally:
        os.close(descriptor)


def _passes_on_access(folder: str) -> bool:
    """Whether it gives its group or a default ACL to a file that is made in it. A moved one gets neither."""
    if os.stat(folder).st_mode & stat.S_ISGID:
        return True
    try:
        return hasattr(os, "getxattr") and bool(os.getxattr(folder, "system.posix_acl_default"))
    except OSError:  # It has none, or the file system has no ACLs.
        return False


def chunks_of(file: str | Path, on_chunk: Callable[[], None] = lambda: None) -> Iterator[bytes]:
    for chunk in LocalLocation.of(file).read(0, os.path.getsize(file)):
        on_chunk()
        yield chunk
