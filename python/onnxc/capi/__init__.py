"""ONNX Runtime's inner package, as far as programs import from it."""

from onnxc.capi import onnxruntime_pybind11_state

__all__ = ["onnxruntime_pybind11_state"]
