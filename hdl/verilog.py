"""Verilog for a component and the blocks that it reuses."""

import re
import warnings

from amaranth import ClockDomain, Fragment, Module
from amaranth.back import rtlil
from amaranth.back.verilog import _convert_rtlil_text
from amaranth.hdl import UnusedElaboratable
from amaranth.hdl._ir import PortDirection
from amaranth.lib import wiring

from openane.hdl.ram import Ram
from openane.hdl.reuse import Library, Reusable, port_map
from openane.hdl.tidy import tidy

_DIRECTIONS = {"i": PortDirection.Input, "o": PortDirection.Output}
_INITIAL_CONTENTS = re.compile(r"^ *cell \$meminit_v2 .*?^ *end\n", re.MULTILINE | re.DOTALL)

# Only the first copy of a reused block is elaborated.
warnings.filterwarnings("ignore", category=UnusedElaboratable)


def convert(top: wiring.Component, name: str) -> str:
    """`top` as the module `name`. Every other module's name starts with that too."""
    library = Library(name)
    modules = [_rtlil(top, name, library, separator="_")]
    done: set[str] = set()
    while pending := [each for each in library.blocks if each not in done]:
        done.update(pending)
        modules += [_rtlil(library.blocks[each], each, library, "__") for each in pending]
    return tidy(_convert_rtlil_text("\n".join(modules), strip_internal_attrs=True))


def _rtlil(block: wiring.Component, name: str, library: Library, separator: str) -> str:
    m = block.definition() if isinstance(block, Reusable) else block.elaborate(library)
    m.domains.sync = sync = ClockDomain()
    ports = {"clk": (sync.clk, "i"), "rst": (sync.rst, "i"), **port_map(block, separator)}
    directed = {port: (value, _DIRECTIONS[flow]) for port, (value, flow) in ports.items()}
    text = rtlil.convert_fragment(Fragment.get(m, library), directed, name, emit_src=False)[0]
    return _INITIAL_CONTENTS.sub("", text) if isinstance(block, Ram) else text
