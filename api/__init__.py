"""An open, synthesizable Apple M1 Neural Engine."""

from openane.compiler import compile_model as compile
from openane.host.engine import Engine, Result
from openane.isa.config import Config
from openane.isa.containers import load
from openane.isa.errors import EngineFault, Error, InputError, ToolError
from openane.isa.program import Program
from openane.isa.tables import fit_table

__all__ = [
    "Config",
    "Engine",
    "EngineFault",
    "Error",
    "InputError",
    "Program",
    "Result",
    "ToolError",
    "compile",
    "fit_table",
    "load",
]
