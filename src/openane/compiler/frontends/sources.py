"""Where a model comes from: a file, the hub, or an object in memory."""

import os
from pathlib import Path, PurePosixPath
from typing import Any

from openane.isa.errors import InputError
from openane.isa.files import as_path

Source = Any
"""A path, an `hf:` name, a file's bytes, an ONNX model, or a Core ML model or specification."""
ONNX, COREML, TFLITE = "onnx", "coreml", "tflite"
SUFFIXES = {".onnx": ONNX, ".tflite": TFLITE, ".mlmodel": COREML, ".mlpackage": COREML}
_MESSAGES = {"onnx.ModelProto": ONNX, "CoreML.Specification.Model": COREML}


def is_path(source: Source) -> bool:
    return isinstance(source, str | os.PathLike)


def name_of(source: Source) -> str:
    return str(source) if is_path(source) else "the model"


def short_name(source: Source) -> str:
    return Path(name_of(source)).name


def format_of(source: Source) -> str:
    if is_path(source):
        if (suffix := as_path(source).suffix.lower()) not in SUFFIXES:
            *others, last = SUFFIXES
            raise InputError(f"{source}: a model's name ends in {', '.join(others)} or {last}")
        return SUFFIXES[suffix]
    if isinstance(source, bytes):
        return TFLITE if source[4:8] == b"TFL3" else ONNX
    if hasattr(source, "get_spec"):
        return COREML
    if found := _MESSAGES.get(getattr(getattr(source, "DESCRIPTOR", None), "full_name", "")):
        return found
    kind = type(source).__name__
    raise InputError(f"a model is given by its path, or as ONNX or Core ML, not as {kind}")


def stays_inside(name: str) -> bool:
    """Whether a file that a model names is in its folder. It may be a link to anywhere."""
    return not name.startswith("/") and ".." not in PurePosixPath(name).parts
