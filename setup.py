"""Compiles the CPU kernels, once per instruction set. Everything else is in pyproject.toml."""

import runpy
from pathlib import Path

from setuptools import Extension, setup

NATIVE = Path("monkeyrun/nn/native")
recipe = runpy.run_path(str(NATIVE / "recipe.py"))  # importing it would need torch

setup(
    ext_modules=[
        Extension(
            f"monkeyrun.nn.native._{name}",
            sources=[(NATIVE / "src/library.cpp").as_posix()],
            depends=sorted(header.as_posix() for header in NATIVE.glob("src/*.h")),
            extra_compile_args=recipe["compiler_flags"](name),
            extra_link_args=recipe["OPENMP"],
            language="c++",
            optional=True,  # without a compiler, torch ops serve
            py_limited_api=True,  # loaded through ctypes, so one build suits every Python
        )
        for name in recipe["instruction_sets"]()
    ]
)
