"""Rewrite Yosys's Verilog into the style that people and simulators handle best."""

import re
from collections import Counter

_MODULE = re.compile(r"^module .*?^endmodule\n", re.MULTILINE | re.DOTALL)
_REGISTER = re.compile(
    r"^  always @\(posedge clk\)\n    (\w+|\\\S+ ) <= (\\\$\d+ );\n", re.MULTILINE
)
_PROCESS = re.compile(
    r"^  always @\* begin\n    if \(\\\$auto\S+ \) begin end\n(    (\\\$\d+ ) = .*?\n)  end\n",
    re.MULTILINE | re.DOTALL,
)
_TEMPORARY = re.compile(r"\\\$\d+ ")
_DECLARATION = re.compile(r"^  reg (?:\[\d+:0\] )?(\\\$\d+ );\n", re.MULTILINE)


def tidy(verilog: str) -> str:
    return _MODULE.sub(lambda module: _merge_registers(module[0]), verilog)


def _merge_registers(module: str) -> str:
    """Turn each next-value block and its flip-flop into one clocked block.

    Yosys writes `always @* next = ...; always @(posedge clk) q <= next;`. A simulator evaluates
    that in every cycle, but skips `if (enable) q <= ...` while the block is idle.
    """
    register_of = {following: name for name, following in _REGISTER.findall(module)}
    uses = Counter(_TEMPORARY.findall(module))
    merged = set()

    def merge(process: re.Match[str]) -> str:
        body, following = process[1], process[2]
        assignment = re.compile(rf"^( +){re.escape(following)}(\[[\d:]+\])? = ", re.MULTILINE)
        # Beside its assignments, the temporary may appear only when declared and when clocked.
        if following not in register_of or uses[following] != len(assignment.findall(body)) + 2:
            return process[0]
        merged.add(following)
        name = register_of[following]
        body = body.removeprefix(f"    {following} = {name};\n")
        body = assignment.sub(lambda line: f"{line[1]}{name}{line[2] or ''} <= ", body)
        return f"  always @(posedge clk) begin\n{body}  end\n"

    module = _PROCESS.sub(merge, module)
    module = _REGISTER.sub(lambda found: "" if found[2] in merged else found[0], module)
    return _DECLARATION.sub(lambda found: "" if found[1] in merged else found[0], module)
