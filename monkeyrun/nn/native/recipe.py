"""How the kernels are compiled. setup.py runs this file, so it uses the standard library only."""

from __future__ import annotations

import hashlib
import platform
import sys
from pathlib import Path

SOURCES = Path(__file__).parent / "src"
OPENMP = [] if sys.platform == "darwin" else ["-fopenmp"]  # Apple's compiler has none

# Best first. LANES is the number of floats in a vector.
FLAGS = {
    "avx512": ["-DLANES=16", "-mavx512f", "-mavx512dq", "-mavx512vl", "-mfma"],
    "avx2": ["-DLANES=8", "-mavx2", "-mfma"],
    "baseline": ["-DLANES=4"],
}


def instruction_sets() -> list[str]:
    """Those that are built on this platform. MSVC lacks the vector extensions."""
    if sys.platform == "win32":
        return []
    return list(FLAGS) if platform.machine() in ("x86_64", "amd64") else ["baseline"]


def compiler_flags(instruction_set: str) -> list[str]:
    common = ["-std=c++17", "-O3", "-g0", "-ffp-contract=fast", "-fvisibility=hidden", *OPENMP]
    return [*common, f"-DSOURCE_HASH={source_hash()}", *FLAGS[instruction_set]]


def source_hash() -> int:
    """A library carries this number, which shows when it is older than the sources."""
    sources = sorted([*SOURCES.glob("*.h"), *SOURCES.glob("*.cpp")])
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources))
    return int(digest.hexdigest()[:15], 16)
