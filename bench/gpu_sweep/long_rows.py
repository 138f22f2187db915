"""Models whose rows fit no card's shared memory. They have no weights, and are never run."""

from pathlib import Path

import onnx

LENGTH = 1_000_000
GRAPHS = {
    "softmax": "(T[8, N] x) => (y) { y = Softmax(x) }",
    "softmax-down-columns": "(T[N, 8] x) => (y) { y = Softmax <axis = 0> (x) }",
    "layer-norm": "(T[8, N] x, T[N] g, T[N] b) => (y) { y = LayerNormalization(x, g, b) }",
    "rms-norm": "(T[8, N] x, T[N] g) => (y) { y = RMSNormalization(x, g) }",
    "attention": """(T[1, 8, N, 64] q, T[1, 8, N, 64] k, T[1, 8, N, 64] v) => (y) {
        y = Attention <is_causal = 1> (q, k, v) }""",
    "attention-of-one-query": """(T[1, 8, 1, 128] q, T[1, 2, N, 128] k, T[1, 2, N, 128] v) => (y) {
        y = Attention(q, k, v) }""",
}
MODELS = {
    f"long-{name}-{element}-{shapes}": graph.replace("T[", f"{element}[")
    .replace("N,", f"{length},")
    .replace("N]", f"{length}]")
    for name, graph in GRAPHS.items()
    for element in ("float", "float16")
    for shapes, length in (("static", LENGTH), ("dynamic", "length"))
}


def write_model(name: str, folder: Path) -> Path:
    header = '<ir_version: 11, opset_import: ["" : 23]>'
    path = folder / f"{name}.onnx"
    onnx.save(onnx.parser.parse_model(f"{header} long_rows {MODELS[name]}"), path)
    return path
