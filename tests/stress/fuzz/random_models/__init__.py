"""Seeded random ONNX models, on which compiled code, the evaluator and ONNX Runtime must agree."""
