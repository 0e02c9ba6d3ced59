"""A model whose weights are in a file of their own, w.bin."""

import onnx

from testbenches.tools.command_line import write_model


def with_external_weights(path):
    options = {"location": "w.bin", "size_threshold": 0}
    onnx.save(onnx.load(write_model(path)), path, save_as_external_data=True, **options)
    return path
