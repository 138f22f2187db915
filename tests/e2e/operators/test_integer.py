"""Products of quantized tensors, and packed codes."""

import numpy as np
import pytest
from onnx import helper

from harness.oracle import ask, check_model, check_node, check_refused, make_model, node_model

F32, I8, U8 = np.float32, np.int8, np.uint8


def codes(*shape, dtype=U8):
    return np.random.default_rng(sum(shape)).integers(0, 256, shape).astype(dtype)


def scales(*shape):
    """Powers of two, so that the products are exact and many of them are halves."""
    return (2.0 ** -(codes(*shape) % 3 + 3.0)).astype(F32)


def quantized(shape, parameters=(), dtype=U8):
    return [codes(*shape, dtype=dtype), scales(*parameters), codes(*parameters, dtype=dtype)]


@pytest.mark.parametrize(
    ("op", "inputs", "options"),
    [
        ("MatMulInteger", [codes(2, 3, 70), codes(70, 19), codes(1), codes(19)], {}),
        ("ConvInteger", [codes(1, 4, 5, 6), codes(6, 2, 3, 3), U8(7)], {"group": 2}),
        ("QLinearMatMul", [*quantized((5, 3)), *quantized((3, 19), (19,)), F32(1), U8(127)], {}),
        (
            "QLinearConv",
            [
                *quantized((2, 3, 9)),
                *quantized((4, 3, 3), (4,))[:2],
                np.full(4, 99, U8),
                F32(2),
                U8(101),
                codes(4, dtype=np.int32),
            ],
            {"pads": [2, 1], "strides": [2], "constants": range(1, 9)},
        ),
        ("DynamicQuantizeLinear", [codes(3, 50, dtype=I8) / F32(7)], {"outputs": 3}),
        ("DynamicQuantizeLinear", [np.zeros(3, F32)], {"outputs": 3}),
    ],
)
def test_matches_onnx_runtime_exactly(op, inputs, options):
    check_node(op, inputs, dynamic=True, rtol=0, atol=0, **options)


def test_zero_points_for_rows_and_for_batches():
    a, b, rows, columns = codes(3, 9, dtype=I8), codes(2, 9, 4), codes(3, dtype=I8), codes(2, 1, 4)
    expected = (a.astype(np.int32) - rows[:, None]) @ (b.astype(np.int32) - columns)
    check_node("MatMulInteger", [a, b, rows, columns], dynamic=True, oracle=[expected])


@pytest.mark.parametrize("word", [2, 12])
@pytest.mark.parametrize(("radix", "size"), [(2, 1), (16, 1), (128, 1), (3, 5), (3, 39), (256, 2)])
def test_pack_and_unpack(word, radix, size):
    x = (codes(2, 83, 3, dtype=int) % radix).astype(U8)
    options = {"radix": radix, "group_size": size, "axis": 1}
    packing = node_model("Pack", [x], opset=29, output_type=word, **options)
    nodes = [*packing[0].graph.node, helper.make_node("Unpack", ["y0", "n"], ["back"], **options)]
    feeds = {"x0": x, "n": np.array(83)}
    model = make_model(nodes, feeds, ["y0", "back"], opsets={"": 29}, dynamic=True)
    check_model(model, feeds, oracle=[*ask("reference", *packing), x])


BLOCKS = {  # Elements and bytes.
    "iq4_nl": (32, 18), "iq4_xs": (256, 136), "mxfp4": (32, 17), "nvfp4": (64, 36),
    "q1_0": (128, 18), "q2_0": (64, 18), "q2_k": (256, 84), "q3_k": (256, 110),
    "q4_0": (32, 18), "q4_1": (32, 20), "q4_k": (256, 144), "q5_0": (32, 22),
    "q5_1": (32, 24), "q5_k": (256, 176), "q6_k": (256, 210), "q8_0": (32, 34),
    "q8_1": (32, 36), "q8_k": (256, 292), "tq1_0": (256, 54), "tq2_0": (256, 66),
}  # fmt: skip


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # Some random scales are not finite.
def test_block_formats():
    feeds = {name: codes(20 * size) for name, (_, size) in BLOCKS.items()}
    nodes = [
        helper.make_node(
            "DequantizePacked", [name], [f"{name}_y"], format=f"gguf:{name}", shape=[10, 2 * count]
        )
        for name, (count, _) in BLOCKS.items()
    ]
    model = make_model(nodes, feeds, [node.output[0] for node in nodes], opsets={"": 29})
    check_model(model, feeds, oracle="reference", atol=0)


@pytest.mark.parametrize(
    ("op", "inputs", "options", "saying"),
    [
        ("MatMulInteger", [codes(2, 3), codes(3, 4), I8(0)], {}, ["i8[]", "u8[2,3]"]),
        ("MatMulInteger", [codes(2, 3), codes(3, 4), None, codes(3)], {}, ["u8[3]", "u8[3,4]"]),
        ("ConvInteger", [codes(1, 2, 3), codes(4, 2, 1), codes(2)], {}, ["u8[2]", "u8[1,2,3]"]),
        ("Pack", [codes(4)], {"radix": 2, "group_size": 63}, "63 bits"),
        ("Unpack", [codes(2), 9], {"bits": 2}, "9 codes take 3 words"),
        ("DequantizePacked", [codes(17)], {"format": "gguf:q4_0", "shape": [32]}, "18 bytes"),
        ("DequantizePacked", [codes(1)], {"format": "q4", "shape": [32]}, "format 'q4'"),
    ],
)
def test_refuses(op, inputs, options, saying):
    check_refused(op, inputs, opset=29, saying=saying, **options)
