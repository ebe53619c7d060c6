"""Sections of TensorFlow's own classes, and the one that managed its sessions."""

from __future__ import annotations

from typing import NamedTuple

from monkeyrun.compat.editor import Editor
from monkeyrun.config.values import Value


class Counterpart(NamedTuple):
    """torch's class, its names for TensorFlow's keys, and the defaults that differ."""

    kind: str
    keys: dict[str, str]
    defaults: dict[str, Value]


_RATE = {"learning_rate": "lr", "epsilon": "eps"}
_ADAM = Counterpart("torch.optim.Adam", _RATE, {})
_ADADELTA = Counterpart("torch.optim.Adadelta", _RATE, {"lr": 1e-3, "rho": 0.95, "eps": 1e-8})
_OPTIMIZERS = {
    "tf.train.AdamOptimizer": _ADAM,
    "tf.contrib.opt.LazyAdamOptimizer": _ADAM,
    "config.utils.adam_optimizer": _ADAM._replace(defaults={"lr": 1e-4}),
    "tf.train.AdadeltaOptimizer": _ADADELTA,
    "config.utils.adadelta_optimizer": _ADADELTA,
    "tf.train.GradientDescentOptimizer": Counterpart("torch.optim.SGD", _RATE, {}),
    "tf.train.MomentumOptimizer": Counterpart(
        "torch.optim.SGD", _RATE | {"use_nesterov": "nesterov"}, {}
    ),
    "tf.train.AdagradOptimizer": Counterpart(
        "torch.optim.Adagrad", _RATE, {"initial_accumulator_value": 0.1, "eps": 0.0}
    ),
    "tf.train.RMSPropOptimizer": Counterpart(
        "torch.optim.RMSprop", _RATE | {"decay": "alpha"}, {"alpha": 0.9}
    ),
}
_INITIALIZERS = {
    "tf.random_normal_initializer": Counterpart("torch.nn.init.normal_", {"stddev": "std"}, {}),
    "tf.random_uniform_initializer": Counterpart(
        "torch.nn.init.uniform_", {"minval": "a", "maxval": "b"}, {}
    ),
    "tf.truncated_normal_initializer": Counterpart(
        "torch.nn.init.trunc_normal_", {"stddev": "std"}, {}
    ),
    "tf.variance_scaling_initializer": Counterpart("functions.variance_scaling_", {}, {}),
    "tf.constant_initializer": Counterpart("torch.nn.init.constant_", {"value": "val"}, {"val": 0}),
}


def optimizer(editor: Editor) -> None:
    if editor.kind.startswith("torch.optim."):
        editor.rename("learning_rate", "lr")
    if editor.kind not in _OPTIMIZERS:
        return
    if editor.kind.startswith("config.utils."):
        editor.retired(2018, 1, 31)
    if editor.kind == "tf.train.RMSPropOptimizer" and "eps" not in editor:
        epsilon = editor.pop("epsilon", 1e-10)  # TensorFlow adds it under the root
        editor.set("eps", abs(epsilon) ** 0.5 if isinstance(epsilon, float) else epsilon)
    if "beta1" in editor or "beta2" in editor:
        editor.default("betas", (editor.get("beta1", 0.9), editor.get("beta2", 0.999)), at="beta1")
    for key in ("beta1", "beta2", "name", "use_locking"):  # the last two named and locked slots
        editor.pop(key)
    _replace(editor, _OPTIMIZERS[editor.kind])


def initializer(editor: Editor) -> None:
    if editor.kind in _INITIALIZERS:
        if editor.get("maxval", 1) is None:
            editor.pop("maxval")
        if editor.get("distribution") == "normal":
            editor.set("distribution", "truncated_normal")
        truncated = editor.kind == "tf.truncated_normal_initializer"
        _replace(editor, _INITIALIZERS[editor.kind])
        mean, deviation = editor.get("mean", 0.0), editor.get("std", 1.0)
        if truncated and isinstance(mean, int | float) and isinstance(deviation, int | float):
            editor.set("a", mean - 2 * deviation)
            editor.set("b", mean + 2 * deviation)
    if editor.kind.startswith(("torch.nn.init.", "functions.")):
        editor.ignore("seed", "dtype", "name")


def _replace(editor: Editor, counterpart: Counterpart) -> None:
    editor.become(counterpart.kind)
    for old, new in counterpart.keys.items():
        editor.rename(old, new)
    for key, value in counterpart.defaults.items():
        editor.default(key, value)


def manager(main: Editor) -> None:
    """`[main]` takes over the keys of its `tf_manager`."""
    if main.section.name != "main" or "tf_manager" not in main:
        return
    old = main.upgrade.editor_of(main.get("tf_manager"))
    if old is None and main.get("tf_manager") is not None:
        raise main.section.error("tf_manager", "tf_manager refers to no section", "remove it")
    main.pop("tf_manager")
    if old is None:
        return
    if old.get("num_sessions", 1) != 1:
        old.note("num_sessions", "num_sessions has no effect: `variables` sets an ensemble's size")
    old.ignore("gpu_allow_growth", "per_process_gpu_memory_fraction", "enable_tf_debug")
    old.move("variable_files", main, "initial_variables")
    for key in [key for key in old.section.entries if key not in ("class", "num_sessions")]:
        old.move(key, main)
    del main.upgrade.document.sections[old.section.name]
