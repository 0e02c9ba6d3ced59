"""Why a run stops. The first fault is the one that is reported."""

from typing import Any

from amaranth import Module
from amaranth.lib import data

from openane.hdl import shapes
from openane.hdl.lib.signals import assign
from openane.isa.descriptor import PACKET_ADDRESS_BITS


class Fault(data.Struct):
    """A `Cause`, or 0 for none, and its detail."""

    cause: shapes.CAUSE
    detail: PACKET_ADDRESS_BITS + 1


def record(m: Module, fault: Any, cause: Any, detail: Any = 0) -> None:
    """Note a fault, unless there is one already."""
    with m.If(fault.cause == 0):
        m.d.sync += assign(fault, cause=cause, detail=detail)
