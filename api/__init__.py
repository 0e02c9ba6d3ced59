"""An open, synthesizable Apple M1 Neural Engine."""

from openane.host.engine import Engine, Result
from openane.isa.config import Config
from openane.isa.containers import load
from openane.isa.errors import EngineFault, Error, InputError, ToolError
from openane.isa.program import Program

__all__ = [
    "Config",
    "Engine",
    "EngineFault",
    "Error",
    "InputError",
    "Program",
    "Result",
    "ToolError",
    "load",
]
