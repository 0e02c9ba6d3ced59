"""A program and its inputs as one block of memory that may be placed at any aligned address."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np

from openane.golden.device import GoldenDevice
from openane.isa.config import Config
from openane.isa.program import Program, Tensor
from openane.isa.views import MEMORY_ALIGNMENT, round_up
from openane.runtime.driver import Completion, Driver, Request
from openane.runtime.loader import bootstrap_descriptor, laid_out, request_for


@dataclass(frozen=True)
class Image:
    """`contents` and then zeros fill `size` bytes. The request's addresses count from the start."""

    contents: bytes
    size: int
    request: Request

    def offset(self, tensor: Tensor) -> int:
        return self.request.bars[tensor.bar]

    def element_offsets(self, tensor: Tensor) -> np.ndarray:
        """Where each stored element is, in the order of the user's array."""
        axes = np.indices(tensor.layout, sparse=True)
        steps = (index * stride for index, stride in zip(axes, tensor.strides, strict=True))
        return sum(steps, np.array(self.offset(tensor))).ravel()


def make_image(program: Program, inputs: Mapping[str, np.ndarray]) -> Image:
    """`inputs` have their tensors' own types. Buffers that start as zeros go last, unstored."""
    fed = {program.bars[tensor.bar].buffer for tensor in program.inputs}
    is_blank = [not (each.data or n in fed) for n, each in enumerate(program.buffers)]
    order = sorted(range(len(program.buffers)), key=is_blank.__getitem__)
    bootstrap = bootstrap_descriptor(program)
    sizes = [len(bootstrap), *(program.buffers[number].size for number in order)]
    starts = list(accumulate(round_up(size, MEMORY_ALIGNMENT) for size in sizes))
    bases = dict(zip(order, starts, strict=False))

    contents = bytearray(starts[is_blank.count(False)])
    contents[: len(bootstrap)] = bootstrap
    for number, base in bases.items():
        data = program.buffers[number].data
        contents[base : base + len(data)] = data
    image = Image(b"", starts[-1], request_for(program, bases, 0))
    for tensor in program.inputs:
        place = slice(image.offset(tensor), image.offset(tensor) + tensor.extent)
        contents[place] = laid_out(tensor, inputs[tensor.name], bytes(contents[place]))
    return replace(image, contents=bytes(contents))


def run_on_golden(image: Image, config: Config) -> tuple[GoldenDevice, Completion]:
    """The golden model after it has run the image at address 0."""
    device = GoldenDevice(config)
    device.map_memory(image.size)
    device.write_memory(0, image.contents)
    return device, Driver(device).execute(image.request)
