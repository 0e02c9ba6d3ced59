"""Running Yosys, nextpnr and ecppack, whether they are native or YoWASP's."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from openane.isa.errors import ToolError
from openane.isa.files import search_path

NAMES = ("yosys", "nextpnr-ecp5", "ecppack")
_LINES_SHOWN = 8


def find(name: str) -> str:
    """The program that the environment names, as for Amaranth, or a native one, or YoWASP's."""
    variable = name.upper().replace("-", "_")
    chosen = os.environ.get(variable)
    for candidate in [chosen] if chosen else [name, f"yowasp-{name}"]:
        if found := shutil.which(candidate, path=search_path()):
            return os.path.abspath(found)
    if chosen:
        raise ToolError(f"{variable} names {chosen}, which is not a program")
    raise ToolError(f"{name} was not found. Get it with `pip install 'openane[fpga]'`")


def run(name: str, arguments: Sequence[str], folder: Path) -> None:
    """Run a tool in `folder`, where what it prints goes to NAME.log. YoWASP sees no other."""
    log = folder / f"{name}.log"
    with log.open("wb") as file:
        done = subprocess.run(
            [find(name), *arguments], cwd=folder, stdin=subprocess.DEVNULL, stdout=file, stderr=file
        )
    if done.returncode:
        lines = log.read_text(errors="replace").splitlines()
        reason = [line for line in lines if "ERROR" in line] or lines[-_LINES_SHOWN:]
        raise ToolError("\n  ".join([f"{name} failed; its log is {log}", *reason[:_LINES_SHOWN]]))
