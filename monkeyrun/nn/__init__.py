"""Fused recurrent operations, their back ends and their canonical weights."""

from monkeyrun.nn.canonical import canonical_to_params, params_to_canonical
from monkeyrun.nn.rnn import FusedRNN
from monkeyrun.nn.spec import RNNSpec

__all__ = ["FusedRNN", "RNNSpec", "canonical_to_params", "params_to_canonical"]
