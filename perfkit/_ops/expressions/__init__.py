"""Fused expressions: parsed, typed as NumPy would, and run in one pass."""

from perfkit._ops.expressions.calling import FAMILY, TYPICAL, evaluate, prepare

__all__ = ["FAMILY", "TYPICAL", "evaluate", "prepare"]
