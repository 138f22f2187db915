"""Names the machine and the build that a result is from."""

import platform
import re
import subprocess
from pathlib import Path

VECTORS = {"avx512f": "AVX-512", "avx2": "AVX2", "asimd": "NEON"}
# A virtual machine may give one name to several generations of CPUs. These tell them apart.
GENERATION = {"cpu family": "family", "model": "model", "CPU part": "part"}


def cpu_fields() -> dict[str, str]:
    return dict(re.findall(r"^(.+?)\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE))


def cpu_features() -> set[str]:
    fields = cpu_fields()
    return set(fields.get("flags", fields.get("Features", "")).split())


def has_vnni() -> bool:
    return bool(cpu_features() & {"avx_vnni", "avx512_vnni"})


def cpu_name() -> str:
    return cpu_fields().get("model name", platform.machine())


def cpu_description() -> str:
    """Such as "AMD EPYC (family 25, model 17, AVX-512)"."""
    fields, features = cpu_fields(), cpu_features()
    details = [f"{title} {fields[name]}" for name, title in GENERATION.items() if name in fields]
    details += [title for feature, title in VECTORS.items() if feature in features][:1]
    return f"{cpu_name()} ({', '.join(details)})"


def commit_of(folder: Path) -> str:
    """That of the checkout in which `folder` lies."""
    command = ["git", "-C", str(folder), "rev-parse", "--short", "HEAD"]
    try:
        return subprocess.check_output(command, stderr=subprocess.DEVNULL, text=True).strip()
    except (OSError, subprocess.CalledProcessError):
        return "unknown"
