"""Writes each fuzzer's first corpus, from the tests' models, tensors and IR."""

import argparse
import hashlib
import io
import re
import struct
import subprocess
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError

ROOT = Path(__file__).resolve().parents[4]
MOST_BYTES = 4096
NPY, MESSAGE, RAW, PICKLE = (bytes([index]) for index in range(4))  # As in tensor.cpp.
STRING_LITERALS = re.compile(r'R"\((.*?)\)"|((?:"(?:[^"\\\n]|\\.)*"\s*)+)', re.DOTALL)


def strings_in(sources: Iterable[Path]) -> Iterator[bytes]:
    """The string literals of C++ or Python files, with neighbours joined."""
    for source in sorted(sources):
        for raw, quoted in STRING_LITERALS.findall(source.read_text(encoding="utf-8")):
            joined = "".join(re.findall(r'"((?:[^"\\\n]|\\.)*)"', quoted))
            yield (raw or joined.replace("\\n", "\n").replace('\\"', '"')).encode()


def one_of_each_kind(models: Iterable[Path]) -> Iterator[tuple[Path, onnx.ModelProto]]:
    """Those that have an operator or a type of input which no smaller one has."""
    seen: set[object] = set()
    for path in sorted(models, key=lambda path: (path.stat().st_size, path)):
        try:
            model = onnx.load(path, load_external_data=False)
        except DecodeError:
            continue
        kinds: set[object] = {node.op_type for node in model.graph.node}
        kinds |= {(containers(v.type), v.type.tensor_type.elem_type) for v in model.graph.input}
        if not kinds <= seen:
            seen |= kinds
            yield path, model


def containers(declared: onnx.TypeProto) -> int:
    if declared.HasField("sequence_type"):
        return 1 + 4 * containers(declared.sequence_type.elem_type)
    if declared.HasField("optional_type"):
        return 2 + 4 * containers(declared.optional_type.elem_type)
    return 3 if declared.HasField("map_type") else 0


def tensor_seeds(models: Iterable[tuple[Path, onnx.ModelProto]]) -> Iterator[bytes]:
    for path, model in models:
        for index, value in enumerate(model.graph.input):
            for file in path.parent.glob(f"test_data_set_0/input_{index}.pb"):
                yield MESSAGE + bytes([containers(value.type)]) + file.read_bytes()
    for keys in ([1, 2], [b"a", b"b"]):
        pairs = {key: np.float32(1) for key in keys}
        yield MESSAGE + b"\3" + onnx.numpy_helper.from_dict(pairs).SerializeToString()
    for code in ("?", "i1", ">u2", "<i8", "f2", ">f4", "c8", "S3", ">U2", "<U1"):
        for array in (np.arange(6).reshape(1, 2, 3), np.arange(6).reshape(2, 3).T):
            stream = io.BytesIO()
            np.save(stream, array.astype(code))
            yield NPY + stream.getvalue()
    yield from (
        RAW + bytes([dtype, *range(0, 256, 8)]) for dtype in onnx.TensorProto.DataType.values()
    )
    for file in sorted(ROOT.glob("tests/data/pytorch/*.pt")):
        with zipfile.ZipFile(file) as archive:
            yield from (PICKLE + archive.read(n) for n in archive.namelist() if n.endswith(".pkl"))


def spec_seeds() -> Iterator[bytes]:
    sources = [*ROOT.glob("tests/unit/base/tensor/*.cpp"), ROOT / "tests/e2e/cli/test_tensors.py"]
    specs = [text for text in strings_in(sources) if re.match(rb"(\d+x)*[\w*]+=|\(\w+\)$", text)]
    specs += [b"@a.npy\n+a.npy\n*a.npy", b"2x4xf32=@a.bin\n32xi8=+a.bin"]
    return (bytes([1 + index % 16]) + spec for index, spec in enumerate(specs))


def compiled(onnxc: Path, model: Path, *flags: str) -> bytes:
    """Empty for a model that is refused."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "output")
        subprocess.run(
            [onnxc, "compile", model, "-o", output, *flags], stderr=subprocess.DEVNULL, check=False
        )
        return output.read_bytes() if output.exists() else b""


def ir_seeds(onnxc: Path, models: Iterable[Path]) -> Iterator[bytes]:
    for text in strings_in(ROOT.glob("tests/**/*.cpp")):
        if re.search(rb"\w = \w", text):
            yield text if b"return" in text else text + b"; return"
    yield from (compiled(onnxc, model, "--emit=ir", "-O0") for model in models)


def plan_seeds(onnxc: Path, models: Iterable[Path]) -> Iterator[bytes]:
    programs = [file.read_bytes() for file in sorted(ROOT.glob("tests/data/format-*/*.oxc"))]
    programs += [compiled(onnxc, model) for model in models]
    for program in filter(None, programs):
        offset, size = struct.unpack_from("<QQ", program, 16)
        yield program
        yield program[offset : offset + size]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("onnxc", type=Path)
    parser.add_argument("corpus", type=Path, help="gets a folder for each fuzzer")
    parser.add_argument("folders", type=Path, nargs="+", help="they hold models with data sets")
    args = parser.parse_args()

    models = [model for folder in args.folders for model in folder.rglob("model.onnx")]
    varied = list(one_of_each_kind(models))
    paths = [path for path, _ in varied]
    corpora = {
        "model": (model.read_bytes() for model in models),
        "tensor": tensor_seeds(varied),
        "spec": spec_seeds(),
        "ir": ir_seeds(args.onnxc, paths),
        "plan": plan_seeds(args.onnxc, paths),
    }
    for name, seeds in corpora.items():
        small = {seed for seed in seeds if 0 < len(seed) <= MOST_BYTES}
        folder = args.corpus / name
        folder.mkdir(parents=True, exist_ok=True)
        for seed in small:
            (folder / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
        print(f"{name}: {len(small)} seeds")


if __name__ == "__main__":
    main()
