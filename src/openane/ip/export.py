"""All that firmware or another simulator needs beside the Verilog, to run one program."""

from collections.abc import Mapping

import numpy as np

from openane.ip import testbench
from openane.ip.delivery import CORE_FILE, companions, fusesoc_core
from openane.ip.firmware import c_files
from openane.ip.image import make_image, run_on_golden
from openane.isa.config import Config
from openane.isa.errors import InputError
from openane.isa.program import Program
from openane.runtime.engine import Result
from openane.runtime.inputs import make_batch
from openane.runtime.loader import read_tensor
from openane.runtime.preflight import check_program
from openane.runtime.troubles import warn_of_troubles


def exported_files(
    program: Program, config: Config, inputs: Mapping[str, np.ndarray]
) -> dict[str, str | bytes]:
    """Each file's contents by its name, for a run on one item."""
    if not program.outputs:
        raise InputError("this program has no outputs, so a testbench would check nothing")
    check_program(program, config)
    stored = make_batch(program, inputs).item(0)
    image = make_image(program, stored)
    device, done = run_on_golden(image, config)
    outputs = {x.name: read_tensor(device, image.offset(x), x) for x in program.outputs}
    macs = sum(task.macs for task in program.tasks)
    warn_of_troubles(program, inputs, Result(outputs, None, macs, done.counters))
    return {
        **companions(config),
        CORE_FILE: fusesoc_core(filesets=testbench.FILESETS, targets=testbench.TARGETS),
        "image.bin": image.contents,
        **c_files(program, image, stored, outputs),
        **testbench.testbench_files(program, config, image, device),
    }
