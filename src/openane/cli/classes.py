"""A classifier's best classes, by name."""

import argparse
import math
from contextlib import suppress

import numpy as np

from openane.analysis.answers import Block, Table
from openane.formats import hub
from openane.formats.labels import read_labels
from openane.isa.errors import Error, InputError
from openane.isa.program import Program, Tensor
from openane.runtime.engine import Result

BEST = 5
_SHOWN_ITEMS = 8


def classes_of(options: argparse.Namespace, program: Program) -> dict[str, list[str]]:
    """The labels of each output that scores classes. Those of a picture may have none."""
    vectors = {x.name: max(x.shape) for x in program.outputs if _is_vector(x)}
    if options.labels:
        labels = read_labels(options.labels)
        if len(labels) not in vectors.values():
            sizes = ", ".join(f"{each.name!r} {each.shape}" for each in program.outputs)
            raise InputError(
                f"{options.labels} has {len(labels):,} labels, which fit none of {sizes}"
            )
    else:
        labels = _own_labels(options, program) if vectors else []
    if named := {name: labels for name, size in vectors.items() if size == len(labels)}:
        return named
    sees = len(program.inputs) == len(program.outputs) == 1 and _is_picture(program.inputs[0])
    return {name: [""] * size for name, size in vectors.items() if sees}


def best_classes(classes: dict[str, list[str]], result: Result) -> list[Block]:
    blocks: list[Block] = []
    for name, labels in classes.items():
        items = result.outputs[name].reshape(-1, len(labels)).astype(np.float32)
        for number, scores in enumerate(items[:_SHOWN_ITEMS]):
            best = np.argsort(-scores, kind="stable")[:BEST]
            rows = [[str(index), f"{scores[index]:.4g}", labels[index]] for index in best]
            title = f"Top {len(best)} of {name}{f', item {number}' * bool(result.batch)}"
            blocks += [Table([">Class", ">Score", title], rows), ""]
    return blocks


def _is_vector(tensor: Tensor) -> bool:
    return 1 < math.prod(tensor.shape) == max(tensor.shape)


def _is_picture(tensor: Tensor) -> bool:
    """Apple's programs give four axes even to a vector."""
    return len(tensor.shape) == 4 and sum(size > 1 for size in tensor.shape) > 1


def _own_labels(options: argparse.Namespace, program: Program) -> list[str]:
    if isinstance(labels := program.notes.get("class_labels"), list):
        return list(map(str, labels))
    if hub.is_remote(options.file):
        with suppress(Error):  # a repository need not have one
            return read_labels(hub.in_repository(options.file, "config.json"))
    return []
