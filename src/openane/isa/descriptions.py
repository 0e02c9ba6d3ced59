"""What a task does, in words."""

from openane.isa.coefficients import has_blocks
from openane.isa.task import (
    Element,
    Nonlinear,
    OpMode,
    PlanarMode,
    PlanarOp,
    Post,
    Reduce,
    Task,
    TaskType,
)


def describe(task: Task) -> str:
    """What a task does, in a few words, such as "3x3 convolution, stride 2, bias, ReLU"."""
    words = _neural_words(task) if task.is_neural else _planar_words(task)
    return ", ".join(words + ["chained"] * (task.feeds_chain or task.reads_chain))


def is_copy(task: Task) -> bool:
    """Whether it only moves its source, perhaps turned or repeated, and changes no value."""
    if task.is_neural:
        moves = task.op_mode == OpMode.BYPASS and (task.kh, task.kw) == (1, 1)
        changing = "scale_mode post_scale accumulator_bias nonlinear"
    else:
        moves = task.task_type == TaskType.UNARY
        changing = "source1_relu source1_negate pre_scale bias scale final_scale final_bias"
        changing += " planar_modes post"
    keeps_type = (task.source1_type, task.source1_zero) == (task.result_type, task.result_zero)
    is_plain = all(getattr(task, name) == getattr(Task, name) for name in changing.split())
    return moves and keeps_type and is_plain


def _neural_words(task: Task) -> list[str]:
    window = f"{task.kh}x{task.kw}"
    if task.convolves:
        words = [f"{window} {'unicast ' * task.unicast}convolution"]
    else:
        words = [f"{window} max pool" if task.op_mode == OpMode.MAX_POOL else "bypass"]
    options = {
        f"stride {task.sy}x{task.sx}": (task.sx, task.sy) != (1, 1),
        f"upsampled {task.oy}x{task.ox}": task.phases > 1,
        "edges replicated": task.replicates,
        "INT8": task.int8_mode,
        "sparse": task.convolves and task.sparse,
        f"{task.palette_bits}-bit palette": task.palette,
        f"{'blockwise ' * has_blocks(task)}int8 weights": (
            task.convolves and task.kernel_type == Element.INT8 and not task.int8_mode
        ),
        "kernel from L2": task.kernel_place,
        "bias": task.convolves and task.bias_mode,
        "scale": task.scale_mode,
        "offset": task.accumulator_bias,
        "ReLU": task.nonlinear == Nonlinear.RELU,
        f"{'gated ' * task.gated}table": task.nonlinear == Nonlinear.TABLE,
        "transposed": task.neural_transpose,
    }
    return words + [word for word, applies in options.items() if applies]


def _planar_words(task: Task) -> list[str]:
    if task.looks_up:
        return [f"look-up in {task.cin:,} rows"]
    if task.task_type == TaskType.OFFSET_GAIN:
        words = ["offset and gain"]
    elif task.pools:
        strides = [f"stride {task.sy}x{task.sx}"] * ((task.sx, task.sy) != (1, 1))
        words = [f"{task.kh}x{task.kw} max pool", *strides]
    elif is_copy(task):
        words = ["copy", *["transposed"] * (task.planar_transpose or task.source1_transpose)]
    else:
        words = [PlanarOp(task.op).name.lower() if task.has_source2 else "scale"]
    if task.reduces:
        words = [*words[: task.has_source2], f"{Reduce(task.reduce).name.lower()} reduction"]
    if task.planar_modes:
        words.append("ReLU" if task.planar_modes == PlanarMode.RELU else "absolute value")
    if task.post != Post.NONE:
        words.append("ReLU" if task.post == Post.RELU else Post(task.post).name.lower())
    return [word.replace("_", " ") for word in words]
