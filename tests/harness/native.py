"""Builds and runs C and C++ programs against onnxc, and looks into libraries."""

import os
import re
import subprocess

from harness.command import ONNXC, ROOT

BUILD = ONNXC.parents[1]
EXAMPLES = ROOT / "examples"
C_RUNTIMES = re.compile(r"(libc|libm|libstdc\+\+|libgcc_s)\.so\.\d+|ld-linux-.*")


def run(*command, status=0, env=None, timeout=300, **options):
    """Returns what it printed, on both streams."""
    result = subprocess.run(
        [str(word) for word in command],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=os.environ | {name: str(value) for name, value in (env or {}).items()},
        timeout=timeout,
        check=False,
        **options,
    )
    output = result.stdout.decode(errors="replace")
    assert result.returncode == status, f"status {result.returncode}: {output}"
    return output


def install(prefix, build=BUILD):
    run("cmake", "--install", build, "--prefix", prefix)
    return prefix


def pkg_config(prefix, *arguments):
    return run("pkg-config", *arguments, env={"PKG_CONFIG_PATH": prefix / "lib/pkgconfig"}).split()


def build_c(source, program, *flags):
    run(
        "clang-22",
        "-std=c99",
        "-Wall",
        "-Wextra",
        "-pedantic",
        "-Werror",
        source,
        "-o",
        program,
        *flags,
    )
    return program


def build_classifier(prefix, program, *flags):
    """examples/c/classify.c, against the installed runtime."""
    found = pkg_config(prefix, "--cflags", "--libs", "onnxc_runtime")
    return build_c(EXAMPLES / "c/classify.c", program, *found, f"-Wl,-rpath,{prefix}/lib", *flags)


def build_for_onnx_mlir(library, program, *flags):
    source = EXAMPLES / "onnx-mlir/classify.c"
    return build_c(source, program, f"-I{ROOT}/include", library, *flags)


def assert_classifies(output, scores):
    """`output` is what one of the classifiers in examples/ printed."""
    best, score = re.fullmatch(r"class (\d+), score (\S+)\n", output).groups()
    assert int(best) == scores.argmax()
    assert abs(float(score) - scores.max()) <= 1e-3 * abs(scores.max())


def needed_by(library):
    return re.findall(r"\(NEEDED\).*\[(.+)\]", run("readelf", "--dynamic", library))


def symbols_of(library, which="--defined-only"):
    lines = run("nm", "--dynamic", which, library).splitlines()
    return {line.split()[-1].partition("@")[0] for line in lines}
