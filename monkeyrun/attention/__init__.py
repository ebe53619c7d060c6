"""The ways in which a recurrent decoder looks at its encoders."""

from monkeyrun.attention.coverage import CoverageAttention
from monkeyrun.attention.feed_forward import Attention
from monkeyrun.attention.scaled_dot_product import ScaledDotProdAttention

__all__ = ["Attention", "CoverageAttention", "ScaledDotProdAttention"]
