"""The compiler from ONNX and Core ML to task descriptors."""
