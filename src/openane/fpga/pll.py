"""The ECP5's PLL, set up to make the engine's clock from a board's oscillator."""

from math import lcm
from typing import Any, NamedTuple

from amaranth import Instance, Signal

from openane.isa.errors import InputError

LOWEST_VCO_MHZ, HIGHEST_VCO_MHZ = 400, 800


class Dividers(NamedTuple):
    """From the VCO to the phase detector, and to the clock."""

    feedback: int
    output: int


def dividers(oscillator_mhz: int, mhz: int) -> Dividers:
    """The phase detector needs at least 10 MHz, so it runs at the oscillator's own rate."""
    step, middle = lcm(oscillator_mhz, mhz), (LOWEST_VCO_MHZ + HIGHEST_VCO_MHZ) / 2
    vco = step * round(middle / step)
    if not LOWEST_VCO_MHZ <= vco <= HIGHEST_VCO_MHZ:
        raise InputError(f"the PLL cannot make {mhz} MHz from {oscillator_mhz} MHz")
    return Dividers(vco // oscillator_mhz, vco // mhz)


def pll(oscillator: Any, oscillator_mhz: int, clock: Any, mhz: int, locked: Any) -> Instance:
    """One output only closes the loop, which leaves the other free to divide by any number."""
    by = dividers(oscillator_mhz, mhz)
    feedback = Signal()
    return Instance(
        "EHXPLLL",
        a_FREQUENCY_PIN_CLKI=str(oscillator_mhz),
        a_FREQUENCY_PIN_CLKOP=str(oscillator_mhz),
        a_FREQUENCY_PIN_CLKOS=str(mhz),
        # The loop filter that Project Trellis's ecppll chooses.
        a_ICP_CURRENT="12",
        a_LPF_RESISTOR="8",
        a_MFG_ENABLE_FILTEROPAMP="1",
        a_MFG_GMCREF_SEL="2",
        p_CLKI_DIV=1,
        p_CLKFB_DIV=1,
        p_CLKOP_DIV=by.feedback,
        p_CLKOP_CPHASE=by.feedback - 1,
        p_CLKOP_ENABLE="ENABLED",
        p_CLKOS_DIV=by.output,
        p_CLKOS_CPHASE=by.output - 1,
        p_CLKOS_ENABLE="ENABLED",
        p_FEEDBK_PATH="CLKOP",
        i_CLKI=oscillator,
        i_CLKFB=feedback,
        i_RST=0,
        i_STDBY=0,
        o_CLKOP=feedback,
        o_CLKOS=clock,
        o_LOCK=locked,
    )
