"""ONNX's running sums and Fourier transforms."""

from openane.compiler.errors import Unsupported
from openane.compiler.frontends.onnx_call import Call, Operation
from openane.compiler.ir.graph import Node
from openane.compiler.ops import signals
from openane.compiler.ops.shaping import axis_of, check_rank, move_axis, stack


def _running_sum(c: Call) -> Node:
    options = {name: bool(c.get(name)) for name in ("exclusive", "reverse")}
    return signals.running_sum(c.x, int(c.number(1, "axis", 0)), **options)


def _stft(c: Call) -> Node:
    x = c.x if c.x.ndim != 2 else stack([c.x], 2)
    check_rank(x, 3, 3)
    length = int(c.number(3, "frame_length", x.shape[1] if c[2] is None else c[2].size))
    frames = signals.frames(x, 1, length, int(c.number(1, "frame_step", 0)))
    taper = 1.0 if c[2] is None else c[2]
    return signals.fourier(frames, length, one_sided=bool(c.get("onesided", 1)), taper=taper)


def _dft(c: Call) -> Node:
    axis = axis_of(c.x, int(c.number(2, "axis", 1 if c.opset < 20 else -2)))
    one_sided, inverse = bool(c.get("onesided")), bool(c.get("inverse"))
    if one_sided and inverse:
        raise Unsupported("the inverse of a one-sided transform is not supported")
    length, x = int(c.number(1, "dft_length", c.x.shape[axis])), move_axis(c.x, axis, -2)
    return move_axis(signals.fourier(x, length, one_sided=one_sided, inverse=inverse), -2, axis)


SIGNAL_OPERATIONS: dict[str, Operation] = {"CumSum": _running_sum, "DFT": _dft, "STFT": _stft}
