"""Neural Monkey's formulas in numpy, for one example, over variables with TensorFlow's names."""

import struct
import zlib
from pathlib import Path

import google_crc32c
import numpy as np

from monkeyrun.training.weights import Checkpoint


class Variables:
    """A scope. A variable is drawn when a formula first asks for it."""

    def __init__(self, path="", store=None):
        self.path, self.store = path, {} if store is None else store

    def __truediv__(self, name):
        return Variables(f"{self.path}{name}/", self.store)

    @property
    def root(self):
        return Variables("", self.store)

    def __call__(self, name, *shape):
        name = self.path + name
        if name not in self.store:
            generator = np.random.default_rng(zlib.crc32(name.encode()))
            self.store[name] = np.asarray(generator.normal(0, 0.5, shape), np.float32)
        assert self.store[name].shape == shape, name
        return self.store[name].astype(np.float64)

    def load_into(self, model, folder):
        write_checkpoint(folder / "variables", self.store)
        Checkpoint.read(folder / "variables", model).load(model)


def varint(number):
    rest = number >> 7
    return bytes([number & 0x7F | 0x80]) + varint(rest) if rest else bytes([number])


def checksum(data):
    crc = google_crc32c.value(data)
    return struct.pack("<I", (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF)


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def write_checkpoint(prefix, variables, shards=1, tamper=lambda block: block):
    """`tamper` changes a block of the index before its checksum is computed."""
    data, entries = [b""] * shards, [(b"", field(1, shards))]
    for number, (name, array) in enumerate(sorted(variables.items())):
        shard, raw = number % shards, array.tobytes()
        shape = b"".join(field(2, field(1, size)) for size in array.shape)
        entry = field(1, 1 if array.dtype == np.float32 else 9) + field(2, shape) + field(3, shard)
        entry += field(4, len(data[shard])) + field(5, len(raw)) + b"\x35" + checksum(raw)
        entries.append((name.encode(), entry))
        data[shard] += raw
    table = bytearray()

    def add_block(records):
        parts = (b"\0" + varint(len(k)) + varint(len(v)) + k + v for k, v in records)
        block = tamper(b"".join(parts) + struct.pack("<II", 0, 1))
        handle = varint(len(table)) + varint(len(block))
        table.extend(block + b"\0" + checksum(block + b"\0"))
        return handle

    groups = [entries[start : start + 8] for start in range(0, len(entries), 8)]
    index = [(group[-1][0], add_block(group)) for group in groups]
    footer = (add_block([]) + add_block(index)).ljust(40, b"\0")
    Path(f"{prefix}.index").write_bytes(table + footer + struct.pack("<Q", 0xDB4775248B80FB57))
    for shard, raw in enumerate(data):
        Path(f"{prefix}.data-{shard:05}-of-{shards:05}").write_bytes(raw)


def cat(*arrays):
    return np.concatenate(arrays, -1)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def relu(x):
    return np.maximum(x, 0)


def softmax(x):
    exponentials = np.exp(x - x.max(-1, keepdims=True))
    return exponentials / exponentials.sum(-1, keepdims=True)


def dense(v, x, size, bias=True):
    return x @ v("kernel", x.shape[-1], size) + (v("bias", size) if bias else 0)


def mlp(v, x, sizes, activation):
    for i, size in enumerate(sizes):
        x = activation(dense(v / f"mlp_layer_{i}", x, size))
    return x


def layer_norm(v, x):
    normal = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6)
    return normal * v("LayerNorm/gamma", x.shape[-1]) + v("LayerNorm/beta", x.shape[-1])


CELLS = {"GRU": "OrthoGRUCell", "NematusGRU": "nematus_gru_cell", "LSTM": "lstm_cell"}


def cell(v, kind, x, h, c=None, second=False):
    """The next h and c."""
    size = len(h)
    if kind == "LSTM":
        i, j, f, o = np.split(dense(v, cat(x, h), 4 * size), 4)
        c = sigmoid(f + 1) * c + sigmoid(i) * np.tanh(j)
        return sigmoid(o) * np.tanh(c), c
    r, u = np.split(sigmoid(dense(v / "gates", cat(x, h), 2 * size)), 2)
    new = np.tanh(dense(v / "candidate", cat(x, r * h), size))
    if kind == "NematusGRU":  # its checkpoints hold the variables above too, unused

        def both(name, n):
            from_input = dense(v / name / "input_proj", x, n, not second)
            return from_input, dense(v / name / "state_proj", h, n, second)

        r, u = np.split(sigmoid(sum(both("gates", 2 * size))), 2)
        from_input, from_state = both("candidate", size)
        new = np.tanh(from_input + r * from_state)
    return u * h + (1 - u) * new, c


def rnn(v, xs, size, direction="bidirectional", kind="GRU"):
    """The states, and the final one."""

    def sweep(scope, step):
        h, c, states = np.zeros(size), np.zeros(size), []
        for x in xs[::step]:
            h, c = cell(v / scope / CELLS[kind], kind, x, h, c)
            states.append(h)
        return np.array(states)[::step], h

    if direction != "bidirectional":
        return sweep("rnn", 1 if direction == "forward" else -1)
    pairs = zip(sweep("bidirectional_rnn/fw", 1), sweep("bidirectional_rnn/bw", -1), strict=True)
    return tuple(cat(*pair) for pair in pairs)


def multi_head(v, queries, keys, values, heads, bias=False, causal=False):
    size = queries.shape[-1]
    if heads > 1:
        queries = dense(v / "query_proj", queries, size, bias)
        keys = dense(v / "keys_proj", keys, size, bias)
        values = dense(v / "vals_proj", values, size, bias)
    contexts = []
    for q, k, s in zip(*(np.split(x, heads, -1) for x in (queries, keys, values)), strict=True):
        scores = q / np.sqrt(size / heads) @ k.T
        contexts.append(softmax(np.where(np.tri(len(q)), scores, -1e9) if causal else scores) @ s)
    return dense(v / "output_proj", cat(*contexts), size, bias) if heads > 1 else contexts[0]


def feed_forward(v, x, size):
    hidden = relu(dense(v / "hidden_state", layer_norm(v, x), size))
    return x + dense(v / "output", hidden, x.shape[-1])


def position_signal(length, size):
    n = size // 2
    angles = np.outer(np.arange(length), np.exp(-np.arange(n) * np.log(10000) / (n - 1)))
    return cat(np.sin(angles), np.cos(angles), np.zeros((length, size % 2)))


def convolve(xs, kernel, same=True):
    """(time, input) with a kernel (width, input, output)."""
    width = len(kernel)
    if same:
        xs = np.pad(xs, (((width - 1) // 2, width // 2), (0, 0)))
    windows = (xs[t : t + width] for t in range(len(xs) - width + 1))
    return np.array([np.einsum("wi,wio->o", window, kernel) for window in windows])
