from pathlib import Path

import pytest

from check_layers import violations

FOLDERS = """base/tensor runtime/format ir ir/evaluator opt codegen/llvm codegen/cpu codegen/gpu
    api/session api/compile"""
SOUND_TREE = {
    "CMakeLists.txt": "".join(f"onnxc_folder({path} USES x)\n" for path in FOLDERS.split()),
    "src/base/tensor/tensor.h": "#include <vector>",
    "src/runtime/format/plan.h": '#include "base/tensor/tensor.h"',
    "src/ir/graph.h": "",
    "src/ir/evaluator/evaluate.h": '#include "ir/graph.h"',
    "src/opt/fuse.h": "",
    "src/codegen/llvm/emit.h": "",
    "src/codegen/llvm/emit.cpp": "#include <llvm/IR/Module.h>",
    "src/codegen/cpu/code_generator.h": "",
    "src/api/compile/pipeline.cpp": '#include "codegen/cpu/code_generator.h"',
}


def check(root, changes):
    for name, text in (SOUND_TREE | changes).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return violations(root.resolve())


def test_the_project_keeps_its_layers():
    assert violations(Path(__file__).resolve().parents[3]) == []


def test_a_sound_tree_passes(tmp_path):
    assert check(tmp_path, {}) == []


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("src/base/tensor/a.cpp", '#include "runtime/format/plan.h"', "not use src/runtime/format"),
        ("src/ir/a.cpp", '#include "../opt/fuse.h"', "src/ir may not use src/opt"),
        ("src/ir/dim/a.cpp", '#include "ir/evaluator/evaluate.h"', "not use src/ir/evaluator"),
        ("src/utils/a.cpp", "", "is in no folder"),
        (
            "src/codegen/cpu/a.cpp",
            "#include <llvm/IR/Type.h>",
            "only src/codegen/llvm may see LLVM",
        ),
        ("src/opt/a.cpp", '#include "llvm/IR/Type.h"', "only src/codegen/llvm may see LLVM"),
        ("src/api/compile/a.cpp", '#include "codegen/llvm/emit.h"', "only src/codegen may see"),
        ("plugins/ort/a.cpp", '#include "codegen/llvm/emit.h"', "only src/codegen may see"),
        ("src/codegen/gpu/a.cpp", '#include "codegen/cpu/code_generator.h"', "one target may not"),
        ("src/api/session/a.cpp", '#include "opt/fuse.h"', "may not need the compiler"),
    ],
)
def test_a_violation_is_caught(tmp_path, file, text, message):
    [violation] = check(tmp_path, {file: text})
    assert message in violation
