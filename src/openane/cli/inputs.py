"""The inputs that `--input` names: arrays as they are, and pictures fitted to the model."""

import argparse
from collections.abc import Mapping

import numpy as np

from openane.analysis.subjects import is_model
from openane.cli.console import note
from openane.cli.options import part_of, shapes_by_name
from openane.formats.arrays import UNNAMED, read_inputs
from openane.formats.containers import load
from openane.formats.pictures import Normalization, Picture
from openane.isa.errors import InputError
from openane.isa.noted_inputs import noted
from openane.isa.program import Program
from openane.runtime.inputs import Inputs, random_inputs


def given_inputs(options: argparse.Namespace) -> dict[str, np.ndarray]:
    arrays, pictures = read_inputs(options.input)
    normalization = None if options.normalize is None else Normalization.parse(options.normalize)
    if not pictures:
        if normalization:
            raise InputError("--normalize is for pictures, and no --input is a JPEG or a PNG")
        return arrays
    shapes, colours = _wanted(options, arrays)
    listing = ", ".join(f"{name!r} {shape}" for name, shape in shapes.items())
    for name, batch in pictures.items():
        if name == UNNAMED and len(shapes) != 1:
            raise InputError(f"give each input by name; it has {listing or 'no inputs'}")
        if (name := name or next(iter(shapes))) not in shapes:
            raise InputError(f"there is no input {name!r}; it has {listing}")
        arrays[name] = _fitted(batch, shapes[name], colours.get(name), normalization)
    return arrays


def chosen_inputs(program: Program, given: dict[str, np.ndarray], seed: int) -> Inputs:
    """The user's inputs, or else random ones with a note that says so."""
    if not given:
        kind = "pixels" if noted(program.notes, "pictures") else "standard normal"
        note(f"No --input was given, so the inputs are random ({kind}, seed {seed}).")
        return random_inputs(program, seed)
    return given.get(UNNAMED, given)


def _wanted(
    options: argparse.Namespace, arrays: Mapping[str, np.ndarray]
) -> tuple[Mapping[str, tuple[int, ...]], Mapping[str, object]]:
    """Each input's shape, and the order of colours in those that are declared to take pixels."""
    if not is_model(options.file):
        program = load(options.file)
        of_bytes = {each.name: "RGB" for each in program.inputs if each.dtype == "uint8"}
        colours = {**of_bytes, **noted(program.notes, "pictures")}
        return {each.name: each.shape for each in program.inputs}, colours
    from openane.compiler.frontends import read_model  # only those who compile wait for these
    from openane.compiler.frontends.input_shapes import InputSizes
    from openane.compiler.frontends.part import Part

    shapes, part = shapes_by_name(options.shape), Part.checked(**part_of(options))
    model = read_model(options.file, InputSizes(shapes, arrays, part=part))
    return {name: x.shape for name, x in model.graph.named_inputs.items()}, model.pictures


def _fitted(
    batch: list[Picture], shape: tuple[int, ...], colours: object, wanted: Normalization | None
) -> np.ndarray:
    if colours and wanted:
        raise InputError("this model takes pixels from 0 to 255 itself, so leave out --normalize")
    if not colours and not wanted:
        note("Pixels are scaled from 0 to 1. Many networks want --normalize imagenet.")
        wanted = Normalization.parse("unit")
    items = [each.fitted(shape, wanted, is_bgr=colours == "BGR") for each in batch]
    return np.stack(items) if len(items) > 1 else items[0]
