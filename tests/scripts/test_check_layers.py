from pathlib import Path

import pytest

from check_layers import violations

CMAKE = """
onnxc_folder(program USES tensor)
onnxc_folder(runtime USES program)
onnxc_folder(llvm USES tensor PRIVATE onnxc_llvm_libraries)
"""
SOUND_TREE = {
    "CMakeLists.txt": CMAKE,
    "src/tensor/tensor.h": "#include <vector>",
    "src/eval/evaluate.h": '#include "tensor/tensor.h"',
    "src/program/plan.h": '#include "tensor/tensor.h"',
    "src/runtime/run.cpp": '#include "program/plan.h"',
    "src/llvm/emit.h": "",
    "src/llvm/emit.cpp": "#include <llvm/IR/Module.h>",
    "src/compiler/compile.cpp": '#include "llvm/emit.h"',
    "src/debug/bisect.h": "",
}


def check(root, changes):
    for name, text in (SOUND_TREE | changes).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return violations(root.resolve())


def test_the_project_keeps_its_layers():
    assert violations(Path(__file__).resolve().parents[2]) == []


def test_a_sound_tree_passes(tmp_path):
    assert check(tmp_path, {}) == []


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("src/tensor/a.cpp", '#include "program/plan.h"', "src/tensor may not use src/program"),
        ("src/tensor/a.cpp", '#include "../program/plan.h"', "src/tensor may not use src/program"),
        ("src/suite/a.cpp", '#include "debug/bisect.h"', "src/suite may not use src/debug"),
        ("src/utils/a.cpp", "", "src/utils has no place"),
        ("src/loop/a.cpp", "#include <llvm/IR/Type.h>", "only src/llvm may see LLVM"),
        ("src/loop/a.cpp", '#include "llvm/IR/Type.h"', "only src/llvm may see LLVM"),
        ("src/llvm/emit.h", "#include <llvm/IR/Type.h>", "src/compiler/compile.cpp: llvm/IR"),
        ("src/program/a.cpp", '#include "eval/evaluate.h"', "the runtime may not need eval"),
        ("CMakeLists.txt", CMAKE.replace("USES program", "USES eval"), "may not need eval"),
        ("CMakeLists.txt", "onnxc_folder(runtime PRIVATE onnxc_llvm_libraries)", "need onnxc_llvm"),
    ],
)
def test_a_violation_is_caught(tmp_path, file, text, message):
    [violation] = check(tmp_path, {file: text})
    assert message in violation
