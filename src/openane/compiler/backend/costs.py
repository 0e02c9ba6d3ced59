"""What steps are estimated to cost, before their tensors have addresses."""

from collections.abc import Iterable

from openane.compiler.backend.elementwise_tasks import elementwise_cycles
from openane.compiler.backend.steps import Elementwise, Step, Windowed
from openane.compiler.backend.windowed_tasks import windowed_cycles
from openane.isa.config import Config


def cycles_of(step: Step, config: Config) -> float:
    if isinstance(step, Windowed):
        return windowed_cycles(step, config)
    assert isinstance(step, Elementwise)
    return elementwise_cycles(step, config)


def total_cycles(steps: Iterable[Step], config: Config) -> float:
    return sum(cycles_of(step, config) for step in steps)
