"""Where programs look for ONNX Runtime's exceptions."""

from onnxc._compat.session_options import GraphOptimizationLevel, RunOptions, SessionOptions
from onnxc._description import ModelMetadata
from onnxc._description import Port as NodeArg
from onnxc.errors import Fail, InvalidArgument, InvalidGraph, InvalidProtobuf, NoSuchFile
from onnxc.errors import Fail as EPFail
from onnxc.errors import Fail as RuntimeException
from onnxc.errors import Unsupported as NotImplemented

__all__ = [
    "EPFail",
    "Fail",
    "GraphOptimizationLevel",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidProtobuf",
    "ModelMetadata",
    "NoSuchFile",
    "NodeArg",
    "NotImplemented",
    "RunOptions",
    "RuntimeException",
    "SessionOptions",
]
