"""Files on Hugging Face, named `hf:OWNER/REPOSITORY/PATH`."""

import os
import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from openane.isa.errors import InputError, ToolError
from openane.isa.files import PathLike, as_path, cache_folder

PREFIX = "hf:"
_NAME = re.compile(r"hf:/*(\w[\w.-]*/\w[\w.-]*)(?:@(\w[\w.-]*))?/(.+?)/*")


def is_remote(path: PathLike) -> bool:
    return str(path).startswith(PREFIX) and not os.path.exists(path)


def local_path(path: PathLike) -> Path:
    """The path itself, or for a name on the hub its copy in the cache, fetched if need be."""
    file = as_path(path)
    return _fetch(file.as_posix(), cache_folder()) if is_remote(file) else file


def in_repository(path: PathLike, name: str) -> str:
    """The name of a file at the top of the same repository."""
    repository, revision, _ = _parts(as_path(path).as_posix())
    return f"{PREFIX}{repository}@{revision}/{name}"


def _parts(name: str) -> tuple[str, str, str]:
    found = _NAME.fullmatch(name)
    if not found or ".." in re.split(r"[/\\]", found[3]):
        raise InputError(f"{name} is not like hf:OWNER/REPOSITORY/PATH, with an optional @REVISION")
    return found[1], found[2] or "main", found[3]


@cache
def _fetch(name: str, cache: Path) -> Path:
    repository, revision, inside = _parts(name)
    if find_spec("huggingface_hub") is None:
        raise ToolError("a model from Hugging Face needs its client: pip install 'openane[hub]'")
    import huggingface_hub as hub
    from huggingface_hub import errors

    # Not the client's own cache: that is made of links, and onnx refuses weights behind a link.
    folder = cache / "hub" / f"{repository}@{revision}"
    try:
        if inside.lower().endswith(".mlpackage"):
            patterns = [f"{inside}/*"]
            hub.snapshot_download(
                repository, revision=revision, local_dir=folder, allow_patterns=patterns
            )
        else:
            hub.hf_hub_download(repository, inside, revision=revision, local_dir=folder)
    except errors.LocalEntryNotFoundError:
        raise ToolError(f"cannot fetch {name}: Hugging Face is out of reach, or refuses") from None
    except errors.RepositoryNotFoundError:
        problem = f"there is no repository {repository}, or it needs `hf auth login`"
        raise InputError(f"cannot fetch {name}: {problem}") from None
    except (errors.EntryNotFoundError, errors.RevisionNotFoundError):
        pass
    except Exception as error:  # those of its HTTP client have no base in common with its own
        raise ToolError(f"cannot fetch {name}: {' '.join(str(error).split())}") from None
    if not (folder / inside).exists():
        raise InputError(f"cannot fetch {name}: {repository} has no {inside} at {revision}")
    return folder / inside
