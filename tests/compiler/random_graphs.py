"""Seeded random ONNX graphs, made to stress layouts, fusion and tiling more than arithmetic."""

import math

import numpy as np
from onnx import numpy_helper

from testbenches.stimulus.onnx_models import Network

MOST_ELEMENTS = 6000


class RandomGraph:
    """Each method adds a node or a few after `x` and returns (name, shape), or None if it can't."""

    def __init__(self, seed, prefix=lambda net, x: x):
        self.rng, self.net = np.random.default_rng(seed), Network()
        shape = self.sizes(self.pick([2, 3, 4, 4, 4]))
        self.tensors = [(prefix(self.net, self.net.input(*shape)), shape)]
        makers = [getattr(self, name) for name in dir(self) if name.startswith("add_")]
        count = self.between(2, 10)
        while len(self.tensors) < count:
            x, shape = self.tensors[-1] if self.rng.random() < 0.8 else self.pick(self.tensors)
            made = self.pick(makers)(x, shape)
            if made and 0 < math.prod(made[1]) <= MOST_ELEMENTS:
                self.tensors.append((made[0], tuple(map(int, made[1]))))
            elif made:
                del self.net.nodes[self.first_node_after(self.tensors[-1][0]) :]
        self.outputs = list(dict.fromkeys([self.tensors[-1][0], self.pick(self.tensors[1:])[0]]))
        self.outputs = self.outputs[: self.pick([1, 1, 2])]

    def first_node_after(self, tensor):
        return next((i + 1 for i, node in enumerate(self.net.nodes) if tensor in node.output), 0)

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def between(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def sizes(self, rank):
        first = [self.pick([1, 1, 2, 3])] if rank == 4 else []
        return (*first, *(self.pick([1, 2, 3, 4, 6, 7, 8, 12]) for _ in range(rank - len(first))))

    def normal(self, *shape, terms=1):
        return self.rng.standard_normal(shape) / math.sqrt(terms)

    def broadcastable(self, shape):
        kept = [size if self.rng.random() < 0.6 else 1 for size in shape]
        return kept[self.between(0, len(shape)) :]

    def tensor_like(self, shape):
        known = [name for name, other in self.tensors if other == tuple(shape)]
        return self.pick(known) if known and self.rng.random() < 0.7 else self.net.input(*shape)

    def geometry(self, sizes, most_stride):
        kernel = [self.between(1, min(4, size + 1)) for size in sizes]
        strides = [self.between(1, most_stride) for _ in sizes]
        dilations = [self.pick([1, 1, 1, 2]) for _ in sizes]
        pads = [self.between(0, taps - 1) for taps in kernel * 2]
        spans = (np.array(kernel) - 1) * dilations + 1
        options = {"strides": strides, "dilations": dilations, "pads": pads}
        return kernel, options, np.reshape(pads, (2, -1)).sum(axis=0), spans

    def add_conv(self, x, shape):
        if not 3 <= len(shape) <= 5:
            return None
        groups = self.pick([g for g in (1, 1, 2, shape[1]) if shape[1] % g == 0])
        outputs = groups * self.between(1, 9 if groups < 3 else 2)
        kernel, options, padding, spans = self.geometry(shape[2:], 3)
        options["pads"][0] += (more := self.pick([0, 0, 0, 3]))
        padding[0] += more
        sizes = (shape[2:] + padding - spans) // options["strides"] + 1
        summed = (shape[1] // groups, *kernel)
        weights = self.normal(outputs, *summed, terms=math.prod(summed))
        y = self.net.Conv(x, weights, self.normal(outputs), group=groups, **options)
        return y, (shape[0], outputs, *np.maximum(sizes, 0))

    def add_transposed_conv(self, x, shape):
        if len(shape) not in (3, 4):
            return None
        groups = self.pick([g for g in (1, 2) if shape[1] % g == 0])
        kernel, options, padding, spans = self.geometry(shape[2:], 3)
        sizes = (np.array(shape[2:]) - 1) * options["strides"] + spans - padding
        weights = self.normal(shape[1], self.between(1, 3), *kernel, terms=shape[1])
        outputs = groups * weights.shape[1]
        y = self.net.ConvTranspose(x, weights, self.normal(outputs), group=groups, **options)
        return y, (shape[0], outputs, *np.maximum(sizes, 0))

    def add_pool(self, x, shape):
        if not 3 <= len(shape) <= 5:
            return None
        kernel, options, padding, spans = self.geometry(shape[2:], 3)
        if any(d > 1 and p for d, p in zip(options["dilations"], padding, strict=True)):
            return None  # a window could miss the input altogether
        sizes = (shape[2:] + padding - spans) // options["strides"] + 1
        if self.rng.random() < 0.5:
            y = self.net.MaxPool(x, kernel_shape=kernel, **options)
        else:
            options["count_include_pad"] = self.between(0, 1)
            y = self.net.AveragePool(x, kernel_shape=kernel, **options)
        return y, (*shape[:2], *np.maximum(sizes, 0))

    def add_linear(self, x, shape):
        outputs = self.between(1, 20)
        y = self.net.MatMul(x, self.normal(shape[-1], outputs, terms=shape[-1]))
        return self.net.Add(y, self.normal(outputs)), (*shape[:-1], outputs)

    def add_product(self, x, shape):
        if len(shape) < 2 or len(self.net.inputs) > 8:
            return None
        size, batch = self.pick([1, 3, 8, 19, 37]), self.broadcastable(shape[:-2])
        if self.rng.random() < 0.5:
            y = self.net.MatMul(x, self.tensor_like((*batch, shape[-1], size)))
            return self.net.Mul(y, shape[-1] ** -0.5), (*shape[:-1], size)
        y = self.net.MatMul(self.tensor_like((*batch, size, shape[-2])), x)
        return self.net.Mul(y, shape[-2] ** -0.5), (*shape[:-2], size, shape[-1])

    def add_activation(self, x, shape):
        kind = self.pick(["Relu", "Relu", "Relu", "LeakyRelu", "Abs", "Neg", "HardSwish", "Tanh"])
        return getattr(self.net, kind)(x), shape

    def add_clip(self, x, shape):
        return self.net.Clip(x, -self.rng.random(), 2 * self.rng.random()), shape

    def add_affine(self, x, shape):
        for kind in self.rng.permutation(["Mul", "Add", "Sub"])[: self.between(1, 3)]:
            operands = x, self.normal(*self.broadcastable(shape))
            x = getattr(self.net, kind)(*operands[:: self.pick([1, -1])])
        return x, shape

    def add_binary(self, x, shape):
        other = self.tensor_like(self.pick([shape, self.broadcastable(shape)]))
        kind = self.pick(["Add", "Add", "Sub", "Mul", "Max", "Min"])
        return getattr(self.net, kind)(*(x, other)[:: self.pick([1, -1])]), shape

    def add_reduction(self, x, shape):
        axes = self.rng.permutation(len(shape))[: self.between(1, len(shape))]
        kind = self.pick(["ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceSumSquare"])
        kept = [1 if axis in axes else size for axis, size in enumerate(shape)]
        return getattr(self.net, kind)(x, axes), kept

    def add_normalisation(self, x, shape):
        axis = self.between(0, len(shape) - 1)
        if self.rng.random() < 0.5:
            return self.net.Softmax(self.net.Tanh(x), axis=axis), shape
        gamma, beta = self.normal(*shape[axis:]), self.normal(*shape[axis:])
        return self.net.LayerNormalization(x, gamma, beta, axis=axis, epsilon=0.1), shape

    def add_transpose(self, x, shape):
        order = self.rng.permutation(len(shape)).tolist()
        return self.net.Transpose(x, perm=order), [shape[axis] for axis in order]

    def add_reshape(self, x, shape):
        left, sizes = math.prod(shape), []
        for _ in range(self.between(0, 4)):
            sizes.append(self.pick([n for n in range(1, min(left, 16) + 1) if left % n == 0]))
            left //= sizes[-1]
        return self.net.Reshape(x, [*sizes, left]), (*sizes, left)

    def add_slice(self, x, shape):
        axis, step = self.between(0, len(shape) - 1), self.pick([1, 1, 1, 2, 3, -1, -2])
        low, high = sorted(self.rng.integers(0, shape[axis], 2))
        ends = (low, high + 1) if step > 0 else (high, low - 1 - shape[axis])
        count = len(range(shape[axis])[slice(*ends, step)])
        y = self.net.Slice(x, *np.array([ends[0], ends[1], axis, step])[:, None])
        return y, (*shape[:axis], count, *shape[axis + 1 :])

    def add_concat(self, x, shape):
        axis = self.between(0, len(shape) - 1)
        parts = [x, *(self.tensor_like(shape) for _ in range(self.between(1, 2)))]
        y = self.net.Concat(*self.rng.permutation(parts).tolist(), axis=axis)
        return y, (*shape[:axis], len(parts) * shape[axis], *shape[axis + 1 :])

    def add_pad(self, x, shape):
        mode = self.pick(["constant", "constant", "reflect", "edge"])
        pads = [self.pick([0, min(2, size - 1)]) for size in shape * 2]
        y = self.net.Pad(x, pads, self.pick([0.0, 0.0, 1.5]), mode=mode)
        return y, shape + np.reshape(pads, (2, -1)).sum(axis=0)

    def add_resize(self, x, shape):
        if len(shape) != 4:
            return None
        sizes = [*shape[:2], *(self.pick([2 * n, 3 * n, n + 2]) for n in shape[2:])]
        options = {"mode": "linear"}
        if self.rng.random() < 0.5:
            options = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
            sizes[2:] = (self.pick([1, 2, 4]) * n for n in shape[2:])
        return self.net.Resize(x, "", "", sizes, **options), sizes


def random_model(seed):
    made = RandomGraph(seed)
    return made.net.model(*made.outputs), made.net.random_inputs(seed)


def quantised(model, seed):
    """The model in the QDQ form: with int8 weights, and most of its tensors rounded to 8 bits."""
    rng, graph, net = np.random.default_rng(seed), model.graph, Network()
    constants = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
    net.constants += graph.initializer
    schemes, renamed = [(0.0313, np.uint8(120))] * 3 + [(0.0471, np.int8(-9))], {}

    def round_sometimes(name):
        if rng.random() < 0.7:
            scheme = schemes[rng.integers(len(schemes))]
            stored = net.QuantizeLinear(name, *scheme, name=f"{name}.q")
            renamed[name] = net.DequantizeLinear(stored, *scheme, name=f"{name}.dq")

    for each in graph.input:
        round_sometimes(each.name)
    net.inputs += graph.input
    for node in graph.node:
        node.input[:] = [renamed.get(name, name) for name in node.input]
        if (
            node.op_type in ("Conv", "ConvTranspose", "Gemm", "MatMul")
            and node.input[1] in constants
        ):
            scale = np.abs(weights := constants[node.input[1]]).max() / 127
            stored = np.rint(weights / scale).astype(np.int8)
            node.input[1] = net.DequantizeLinear(stored, scale, name=f"{node.name}.weights")
        net.nodes.append(node)
        round_sometimes(node.output[0])
    return net.model(*(renamed.get(each.name, each.name) for each in graph.output))
