"""The names of a classifier's classes."""

import ast
import json
import warnings
from contextlib import suppress

from openane.formats.hub import local_path
from openane.isa.errors import InputError
from openane.isa.files import PathLike, decoded, read_file

MAX_LABEL_BYTES = 16 << 20
_MALFORMED = (AttributeError, LookupError, SyntaxError, TypeError, ValueError)
_TOO_DEEP = (MemoryError, RecursionError)
"""What the parsers raise for text that nests too deeply."""


def read_labels(path: PathLike) -> list[str]:
    """One on each line, or in JSON as `labels_in` takes them."""
    try:
        text = decoded(read_file(local_path(path), limit=MAX_LABEL_BYTES))
    except UnicodeError:
        raise InputError(f"{path} is not text in UTF-8") from None
    if labels := labels_in(text):
        return labels
    if text.lstrip().startswith("{") or str(path).lower().endswith(".json"):
        raise InputError(f"{path} has no list of labels, and no label for each number from 0")
    return [line.strip() for line in text.rstrip().splitlines()]


def labels_in(text: str) -> list[str]:
    """A list, or names by number, perhaps under `id2label`; in JSON or as Python prints them."""
    for parse in (json.loads, ast.literal_eval):
        with suppress(*_MALFORMED, *_TOO_DEEP), warnings.catch_warnings(action="ignore"):
            found = parse(text)
            if isinstance(found, dict):
                numbered = {str(key): name for key, name in found.get("id2label", found).items()}
                found = [numbered[str(number)] for number in range(len(numbered))]
            if isinstance(found, list):
                return [str(each[-1] if isinstance(each, list) else each) for each in found]
    return []
