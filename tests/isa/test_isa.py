"""Descriptors, coefficient streams, extensions and configurations."""

import struct
from dataclasses import replace

import numpy as np
import pytest

import openane
from openane import Config, InputError
from openane.isa.coefficients import pack_streams, passes
from openane.isa.config import load_config
from openane.isa.descriptor import decode, encode
from openane.isa.extensions import EXTENSIONS, extensions_used
from openane.isa.layers import convolution_task, elementwise_task, one_task_program
from openane.isa.task import OpMode, Post, Task, TaskType
from testbenches.stimulus.program_generator import generate


def test_descriptors_have_apples_sizes_and_survive_a_round_trip():
    assert [len(encode(Task(), short=short)) // 4 for short in (False, True)] == [157, 126]
    assert len(encode(Task(tde=1))) // 4 == 158
    for seed in range(20):
        assert all(decode(encode(task)) == task for task in generate(seed).program.tasks)


def test_bad_fields_are_refused_by_name():
    with pytest.raises(InputError, match="kw is 32, which does not fit"):
        encode(Task(kw=32))
    with pytest.raises(InputError, match="group_reuse is 1, but must be 0"):
        decode(encode(Task(group_reuse=1)))


def test_channels_are_divided_in_passes():
    divided = [(p.first, p.lanes, p.cores) for p in passes(Task(cout=768, ocg=5, active_ne=4))]
    assert divided == [(0, 32, 16), (512, 16, 16)]
    assert [(p.lanes, p.cores) for p in passes(Task(cout=3, ocg=2, active_ne=4))] == [(1, 3)]


def test_a_stream_has_scales_then_biases_then_weights_by_lane():
    task = Task(cin=2, cout=2, ocg=1, bias_mode=1, scale_mode=1)
    parts = {"scales": [1, 2], "biases": [3, 4], "weights": [[5, 7], [6, 8]]}
    [stream] = pack_streams(task, **{name: np.array(v, np.uint16) for name, v in parts.items()})
    assert stream == struct.pack("<8H", *range(1, 9)).ljust(64, b"\0")


def test_a_sparse_stream_at_stride_2_is_ordered_by_phase():
    task, weights = Task(kw=3, kh=3, sx=2, sy=2, sparse=1), np.arange(1, 10, dtype=np.uint16)
    [stream] = pack_streams(task, weights=weights)
    phases = 0x55, 1, 3, 7, 9, 0x11, 2, 8, 0x05, 4, 6, 0x01, 5  # a step has two slots
    assert stream.rstrip(b"\0") == struct.pack("<HxB4HB2HB2HBH", 22, *phases).rstrip(b"\0")
    [stream] = pack_streams(replace(task, format1_stream=1), weights=weights)
    wanted = struct.pack("<HxB6HB3H", 20, 0b01011111, 1, 3, 7, 9, 2, 8, 0b00010011, 4, 6, 5)
    assert stream.rstrip(b"\0") == wanted.rstrip(b"\0")


def test_each_extension_is_detected_by_itself():
    shape = (1, 1, 2, 2)
    binary = elementwise_task(shape, task_type=TaskType.BINARY, source1_place=0, source1_dma=0)
    tasks = {
        "strided or padded bypass": elementwise_task(shape, sx=2),
        "unaligned tensors": elementwise_task(shape, source1_row=4),
        "int8 tensors": elementwise_task(shape, result_type=1),
        "INT8 mode": Task(int8_mode=1, kernel_type=1),
        "palette weights": Task(palette=1),
        "int8 weights": Task(kernel_type=1),
        "blockwise weights": Task(kernel_type=1, block_octets=4),
        "gated tables": Task(gated=1),
        "look-ups": elementwise_task(shape, task_type=TaskType.LOOKUP),
        "kernels from L2": Task(kernel_place=1),
        "unused fields": Task(planar_transpose=1),
        "max pooling": elementwise_task(shape, op_mode=OpMode.MAX_POOL),
        "planar ReLU": elementwise_task(shape, task_type=TaskType.UNARY, post=Post.RELU),
        "format 1 streams": Task(format1_stream=1),
        "source 2 without the DMA's enable": replace(binary, source2_place=2),
    }
    plain = one_task_program(convolution_task(shape, 1), weights=np.ones(1, "f2"))
    assert extensions_used(plain) == []
    for name, task in tasks.items():
        assert extensions_used(plain, [task]) == [name]
    record = np.zeros(64, "u2")
    record[41] = 31
    short = one_task_program(elementwise_task(shape, nonlinear=2), table=record)
    assert {*tasks, *extensions_used(short)} == {each.name for each in EXTENSIONS}


def test_a_bad_configuration_is_refused():
    with pytest.raises(InputError, match="unknown configuration 'huge'"):
        load_config("huge")
    with pytest.raises(InputError, match="l2_bytes"):
        Config(l2_bytes=1 << 30)


def test_a_chain_shorter_than_claimed_is_refused():
    program = replace(one_task_program(elementwise_task((1, 1, 1, 1))), task_count=2)
    with pytest.raises(InputError, match="the chain ends after task 0"):
        openane.Engine("golden").run(program, [1])
