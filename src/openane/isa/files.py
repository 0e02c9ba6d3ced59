"""Reading users' files and writing ours, and where the cache and outside programs are."""

import codecs
import os
import secrets
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from openane.isa.errors import InputError

PathLike = str | os.PathLike[str]
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"


def as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike) or not isinstance(name := os.fspath(path), str):
        raise InputError(f"a file is given by its path, not as {type(path).__name__}")
    if "\0" in name:
        raise InputError(f"{name!r} is no path")
    return Path(name)


def refuse_lfs_pointer(file: Path) -> None:
    with suppress(OSError), file.open("rb") as opened:
        if opened.read(len(_LFS_POINTER)) == _LFS_POINTER:
            raise InputError(f"{file} is only a Git LFS pointer; get the file with `git lfs pull`")


def read_file(path: PathLike, *, limit: int) -> bytes:
    """The contents of a regular file of at most `limit` bytes."""
    file = as_path(path)
    try:
        size = file.stat().st_size
        if not file.is_file():
            raise InputError(f"cannot read {file}: it is not a regular file")
        if size > limit:
            raise InputError(f"{file} has {size:,} bytes; the limit is {limit:,}")
        refuse_lfs_pointer(file)
        return file.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from None


def decoded(contents: bytes) -> str:
    """Text as editors save it."""
    is_utf16 = contents.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return contents.decode("utf-16" if is_utf16 else "utf-8-sig")


def cache_folder() -> Path:
    chosen = os.environ.get("OPENANE_CACHE")
    return Path(chosen or platformdirs.user_cache_dir("openane")).absolute()


def search_path(*, own_first: bool = False) -> str:
    """PATH, with this Python's scripts and the tools that set-up installs beside them."""
    given = os.environ.get("PATH", os.defpath)
    scripts, tools = str(Path(sys.prefix, "bin")), str(Path(sys.prefix, "tools", "bin"))
    return os.pathsep.join([scripts, tools, given] if own_first else [given, tools, scripts])


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only if the block finishes."""
    target = Path(os.path.realpath(as_path(path)))
    if names_folder(path) or (os.path.exists(target) and not os.path.isfile(target)):
        raise InputError(f"cannot write {path}: it is not a regular file")
    scratch = target.with_name(f".{secrets.token_hex(6)}{target.suffix}")
    try:
        scratch.touch(exist_ok=False)
        try:
            yield scratch
            if target.exists():
                shutil.copymode(target, scratch)
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from None


def names_folder(path: PathLike) -> bool:
    """`Path` forgets a slash at the end, so this must see the name as it was typed."""
    return os.path.basename(path) in ("", ".", "..")


def check_outputs(outputs: Iterable[PathLike], inputs: Iterable[PathLike] = ()) -> None:
    """Refuse, before any long work, files that cannot be written or that would replace others."""
    taken = {os.path.realpath(path) for path in inputs if os.path.exists(path)}
    for path in outputs:
        target = os.path.realpath(path)
        folder = os.path.dirname(target)
        problems = {
            "this command also reads or writes that file": target in taken,
            "it is not a regular file": os.path.exists(target) and not os.path.isfile(target),
            "its folder does not exist": not os.path.isdir(folder),
            "its folder is read-only": not os.access(folder, os.W_OK),
        }
        for problem, applies in problems.items():
            if applies:
                raise InputError(f"cannot write {path}: {problem}")
        taken.add(target)


def write_file(path: PathLike, contents: str | bytes) -> None:
    """Write a whole file, or leave what was there untouched."""
    with atomic_path(path) as scratch:
        scratch.write_bytes(contents.encode() if isinstance(contents, str) else contents)


def make_folder(path: PathLike) -> None:
    try:
        Path(path).mkdir(parents=True, exist_ok=True)
    except FileExistsError:
        raise InputError(f"cannot make the folder {path}: a file has that name") from None
    except OSError as error:
        raise InputError(f"cannot make the folder {path}: {error.strerror}") from None
