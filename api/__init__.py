"""An open, synthesizable Apple M1 Neural Engine."""

from openane.isa.errors import Error

__all__ = ["Error"]
