"""The engine's Verilog, generated once for each configuration and version of the RTL."""

import re
from importlib.metadata import version
from pathlib import Path

from openane import hdl, isa
from openane.hdl.emit.names import is_identifier
from openane.isa.config import Config
from openane.isa.errors import InputError
from openane.isa.widths import M1, Widths
from openane.sim.cache import Progress, cached, digest

WAIVERS = Path(hdl.__file__).parent / "emit" / "waivers.vlt"
LONGEST_PREFIX = 32
_ISA_IMPORT = re.compile(r"^from openane\.isa(?:\.| import )(\w+)", re.MULTILINE)


def verilog_file(
    config: Config,
    unit: str | None,
    progress: Progress,
    *,
    prefix: str = "openane",
    widths: Widths = M1,
    waves: bool = False,
) -> Path:
    """A cached file of `hdl.top_modules.verilog_of`: the whole engine, or one of its `UNITS`."""
    check_prefix(prefix)

    def generate() -> bytes:
        progress(f"Generating Verilog for {unit or config.name}")
        from openane.hdl.top_modules import verilog_of  # Amaranth is slow to import

        return verilog_of(config, unit, prefix=prefix, widths=widths, waves=waves).encode()

    design = repr((unit or config.settings(), prefix, widths, waves))
    return cached(f"{digest(*_rtl_sources(), version('amaranth'), design)}.v", generate, progress)


def check_prefix(prefix: str) -> None:
    if not is_identifier(prefix) or len(prefix) > LONGEST_PREFIX:
        raise InputError(
            f"{prefix!r} cannot start the modules' names: give a letter and then letters, digits "
            f"or _, at most {LONGEST_PREFIX} in all, that are no keyword of Verilog"
        )


def _rtl_sources() -> list[str]:
    """The text of every file of `hdl`, and of the files of `isa` that they depend on."""
    files = sorted(Path(hdl.__file__).parent.rglob("*.py"))
    texts = []
    for file in files:
        texts.append(file.read_text(encoding="utf-8"))
        for name in _ISA_IMPORT.findall(texts[-1]):
            if (imported := Path(isa.__file__).with_name(f"{name}.py")) not in files:
                files.append(imported)
    return texts
