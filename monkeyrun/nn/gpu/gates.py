"""Triton kernels for one step's gates, forward and backward. Not yet run on a GPU.

A program takes one row and BLOCK of its units. `gates` has a row of gates * units, and every other
matrix a row of units. As in cells.h, the gates go from pre-activations to values to gradients.
"""

# Triton reads a kernel's annotations as its own types, so only constants have one.
# mypy: disable-error-code="no-untyped-def, no-untyped-call, untyped-decorator, attr-defined"

import triton
import triton.language as tl


@triton.jit
def _place(gates, count: tl.constexpr, units, BLOCK: tl.constexpr):
    """This program's part of the first gate, its offsets in other matrices, and which are real."""
    row = tl.program_id(0).to(tl.int64)
    unit = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    return gates + row * count * units + unit, row * units + unit, unit < units


@triton.jit
def _sigmoid(x):
    return 1 / (1 + tl.exp(-x))


@triton.jit
def _tanh(x):
    """The formula in exp loses its relative precision near 0, where the series takes over."""
    s = x * x
    series = x + x * s * (-1 / 3 + s * (2 / 15 - s * (17 / 315)))
    return tl.where(s < 0.04, series, 2 * _sigmoid(2 * x) - 1)


@triton.jit
def plain_forward(gates, new_h, units, RELU: tl.constexpr, BLOCK: tl.constexpr):
    gate, at, real = _place(gates, 1, units, BLOCK)
    x = tl.load(gate, real)
    h = tl.where(x < 0, 0.0, x) if RELU else _tanh(x)
    tl.store(gate, h, real)
    tl.store(new_h + at, h, real)


@triton.jit
def plain_backward(gates, d_new_h, units, RELU: tl.constexpr, BLOCK: tl.constexpr):
    gate, at, real = _place(gates, 1, units, BLOCK)
    h, d_h = tl.load(gate, real), tl.load(d_new_h + at, real)
    tl.store(gate, tl.where(h <= 0, 0.0, d_h) if RELU else d_h * (1 - h * h), real)


@triton.jit
def lstm_forward(gates, previous_c, new_c, hidden, units, BLOCK: tl.constexpr):
    gate, at, real = _place(gates, 4, units, BLOCK)
    i = _sigmoid(tl.load(gate, real))
    f = _sigmoid(tl.load(gate + units, real))
    g = _tanh(tl.load(gate + 2 * units, real))
    o = _sigmoid(tl.load(gate + 3 * units, real))
    c = f * tl.load(previous_c + at, real) + i * g
    tl.store(gate, i, real)
    tl.store(gate + units, f, real)
    tl.store(gate + 2 * units, g, real)
    tl.store(gate + 3 * units, o, real)
    tl.store(new_c + at, c, real)
    tl.store(hidden + at, o * _tanh(c), real)


@triton.jit
def lstm_backward(gates, previous_c, d_c, d_hidden, units, BLOCK: tl.constexpr):
    """`d_c` goes from the new c's gradient to the previous one's."""
    gate, at, real = _place(gates, 4, units, BLOCK)
    i, f = tl.load(gate, real), tl.load(gate + units, real)
    g, o = tl.load(gate + 2 * units, real), tl.load(gate + 3 * units, real)
    old_c, d_h = tl.load(previous_c + at, real), tl.load(d_hidden + at, real)
    squashed = _tanh(f * old_c + i * g)
    d = tl.load(d_c + at, real) + d_h * o * (1 - squashed * squashed)
    tl.store(gate, d * g * i * (1 - i), real)
    tl.store(gate + units, d * old_c * f * (1 - f), real)
    tl.store(gate + 2 * units, d * i * (1 - g * g), real)
    tl.store(gate + 3 * units, d_h * squashed * o * (1 - o), real)
    tl.store(d_c + at, d * f, real)


@triton.jit
def reset_forward(gates, x, reset_x, units, BEFORE: tl.constexpr, BLOCK: tl.constexpr):
    """r * x goes to `reset_x` if the reset comes before the product, else into the candidate."""
    gate, at, real = _place(gates, 3, units, BLOCK)
    r = _sigmoid(tl.load(gate, real))
    tl.store(gate, r, real)
    reset = r * tl.load(x + at, real)
    if BEFORE:
        tl.store(reset_x + at, reset, real)
    else:
        tl.store(gate + 2 * units, tl.load(gate + 2 * units, real) + reset, real)


@triton.jit
def reset_backward(gates, x, d_x, units, BEFORE: tl.constexpr, BLOCK: tl.constexpr):
    """The gradient of r * x is in `d_x` if the reset came before, else it is the candidate's."""
    gate, at, real = _place(gates, 3, units, BLOCK)
    r, scaled = tl.load(gate, real), tl.load(x + at, real)
    d = tl.load(d_x + at, real) if BEFORE else tl.load(gate + 2 * units, real)
    tl.store(gate, d * scaled * r * (1 - r), real)
    tl.store(d_x + at, d * r, real)


@triton.jit
def update_forward(gates, previous_h, new_h, units, BLOCK: tl.constexpr):
    gate, at, real = _place(gates, 3, units, BLOCK)
    z = _sigmoid(tl.load(gate + units, real))
    n = _tanh(tl.load(gate + 2 * units, real))
    tl.store(gate + units, z, real)
    tl.store(gate + 2 * units, n, real)
    tl.store(new_h + at, n + z * (tl.load(previous_h + at, real) - n), real)


@triton.jit
def update_backward(gates, previous_h, d_new_h, d_previous_h, units, BLOCK: tl.constexpr):
    gate, at, real = _place(gates, 3, units, BLOCK)
    z, n = tl.load(gate + units, real), tl.load(gate + 2 * units, real)
    d_h = tl.load(d_new_h + at, real)
    tl.store(gate + units, d_h * (tl.load(previous_h + at, real) - n) * z * (1 - z), real)
    tl.store(gate + 2 * units, d_h * (1 - z) * (1 - n * n), real)
    tl.store(d_previous_h + at, tl.load(d_previous_h + at, real) + d_h * z, real)
