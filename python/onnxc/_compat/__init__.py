"""The look-alike of ONNX Runtime's Python interface."""
