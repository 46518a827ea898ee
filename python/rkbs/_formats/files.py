"""Writing a file whole or not at all."""

import contextlib
import os
import secrets
import stat
from collections.abc import Iterator
from typing import IO

File = str | os.PathLike[str] | IO[bytes]


@contextlib.contextmanager
def writing(file: File) -> Iterator[IO[bytes]]:
    """An open file as it is, or for a path one that replaces the target once it is complete.

    As far as can be told from outside, that is an ordinary write: the same refusals under the same
    name, the same permissions and owner, and links and devices followed.
    """
    if not isinstance(file, str | bytes | os.PathLike):
        yield _binary(file, "write")
        return
    path = os.fsdecode(file)
    try:
        if os.path.basename(path) and (os.path.isfile(path) or not os.path.exists(path)):
            with _replacing(os.path.realpath(path)) as stream:
                yield stream
        else:  # a device or a pipe, or something that `open` will refuse
            with open(path, "wb") as stream:
                yield stream
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, path) from None


@contextlib.contextmanager
def reading(file: File) -> Iterator[IO[bytes]]:
    if isinstance(file, str | bytes | os.PathLike):
        with open(file, "rb") as stream:
            yield stream
    else:
        yield _binary(file, "read")


def _binary(file: IO[bytes], method: str) -> IO[bytes]:
    if not hasattr(file, method) or hasattr(file, "encoding"):
        raise ValueError(f"Expected a path, or a file that is open in binary mode, got {file!r}.")
    return file


@contextlib.contextmanager
def _replacing(target: str) -> Iterator[IO[bytes]]:
    old = None
    with contextlib.suppress(FileNotFoundError):
        os.close(os.open(target, os.O_WRONLY))  # a rename would get past a read-only file
        old = os.stat(target)
    temporary = os.path.join(os.path.dirname(target), f".{secrets.token_hex(8)}.rkbs-part")
    mode = 0o666 if old is None else 0o600  # never more open than the target, even for a moment
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as stream:
            yield stream
            stream.flush()
            if old is not None:
                _inherit(stream.fileno(), old)
            os.fsync(stream.fileno())
        os.replace(temporary, target)
    finally:
        with contextlib.suppress(OSError):
            os.unlink(temporary)


def _inherit(descriptor: int, old: os.stat_result) -> None:
    for owner in ((old.st_uid, -1), (-1, old.st_gid)):
        with contextlib.suppress(OSError):  # only root may give a file away
            os.fchown(descriptor, *owner)
    os.fchmod(descriptor, stat.S_IMODE(old.st_mode))
