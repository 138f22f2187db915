"""onnxc and PyTorch on one case. Inputs and outputs stay on the device, and a call waits for it."""

import copy
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

import onnxc
from bench.gpu_kit.cases import Case
from bench.gpu_kit.networks import Network
from models.tensor_files import Feed

PROVIDER = "CUDAExecutionProvider"


class Onnxc:
    def __init__(self, case: Case, model: Path, feed: Feed, like_outputs: Feed) -> None:
        options = onnxc.SessionOptions()
        options.add_session_config_entry("onnxc.precision", case.precision_option)
        self.session = onnxc.InferenceSession(model, options, providers=[PROVIDER])
        if self.session.get_providers()[0] != PROVIDER:
            raise RuntimeError(f"the session runs on {self.session.get_providers()[0]}")
        self.poison = {name: np.full_like(array, np.nan) for name, array in like_outputs.items()}
        self.values = {
            name: onnxc.OrtValue.ortvalue_from_numpy(array, "cuda", 0)
            for name, array in (feed | self.poison).items()
        }
        self.binding = self.session.io_binding()
        for port in self.session.get_inputs():
            self.binding.bind_ortvalue_input(port.name, self.values[port.name])
        for name in like_outputs:
            self.binding.bind_ortvalue_output(name, self.values[name])

    def __call__(self) -> None:
        self.session.run_with_iobinding(self.binding)
        self.binding.synchronize_outputs()

    def outputs(self) -> Feed:
        """Of one more call. What that does not write is NaN."""
        for name, array in self.poison.items():
            self.values[name].update_inplace(array)
        self()
        return {name: self.values[name].numpy() for name in self.poison}


class Eager:
    """In a dry run it is on the CPU."""

    def __init__(self, case: Case, network: Network) -> None:
        self.is_on_card, self.names = not case.is_dry, network.outputs
        device = "cuda" if self.is_on_card else "cpu"
        dtype = torch.float16 if case.precision == "f16" else torch.float32
        self.module = copy.deepcopy(network.module).eval().to(device, dtype)
        if network.is_convolutional and case.precision != "f32":  # Tensor cores want it.
            self.module = self.module.to(memory_format=torch.channels_last)
        tensors = (torch.from_numpy(array).to(device) for array in network.feed.values())
        self.inputs = [each.to(dtype) if each.is_floating_point() else each for each in tensors]

    def __call__(self) -> list[Tensor]:
        results = self.module(*self.inputs)
        if self.is_on_card:
            torch.cuda.synchronize()
        return [results] if isinstance(results, Tensor) else list(results)

    def outputs(self) -> Feed:
        return {name: each.cpu().numpy() for name, each in zip(self.names, self(), strict=True)}


class Compiled(Eager):
    """torch.compile with CUDA graphs. A dry run traces the model, and generates no code."""

    def __init__(self, case: Case, network: Network) -> None:
        super().__init__(case, network)
        for tensor in self.inputs:  # Or each call would copy it into the graph's memory.
            torch._dynamo.mark_static_address(tensor)
        how = {"mode": "reduce-overhead"} if self.is_on_card else {"backend": "eager"}
        self.module = torch.compile(self.module, dynamic=False, **how)

    def __call__(self) -> list[Tensor]:
        torch.compiler.cudagraph_mark_step_begin()
        return super().__call__()

    @staticmethod
    def skipped_graphs() -> int:
        """How many parts of the model PyTorch has declined to put into CUDA graphs."""
        return int(torch._dynamo.utils.counters["inductor"]["cudagraph_skips"])


def configure_pytorch(case: Case) -> None:
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = case.precision == "tf32"
    torch.backends.cuda.matmul.allow_tf32 = case.precision == "tf32"
