"""Compiles the kernels with an instruction set's vectors and tiles, but for any processor.

python -m tests.nn.portable INSTRUCTION_SET OUTPUT [FLAG...]
"""

import os
import subprocess
import sys

from monkeyrun.nn.native import recipe


def build(instruction_set, output, *extra_flags):
    flags = [flag for flag in recipe.compiler_flags(instruction_set) if not flag.startswith("-m")]
    compiler = [os.environ.get("CXX", "g++"), *flags, "-Wno-psabi", "-shared", "-fPIC"]
    source = recipe.SOURCES / "library.cpp"
    subprocess.run([*compiler, *extra_flags, source, "-o", output], check=True)


if __name__ == "__main__":
    build(*sys.argv[1:])
