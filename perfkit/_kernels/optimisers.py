"""Optimiser steps as elementwise formulas."""

from perfkit._runtime.vectors import Vec, apply_llvm, fma


def sgd(parameter: Vec, gradient: Vec, rate: Vec) -> Vec:
    return fma(gradient, -rate, parameter)


def adamw(
    parameter: Vec, mean: Vec, square: Vec, gradient: Vec, *factors: Vec
) -> tuple[Vec, Vec, Vec]:
    """The new parameter and moments. `AdamWFactors` in `_ops` names the factors."""
    kept, mean_weight, square_kept, square_weight, step, unbias, eps = factors
    mean = fma(gradient - mean, mean_weight, mean)
    square = fma(gradient * square_weight, gradient, square * square_kept)
    direction = mean / fma(apply_llvm("sqrt", square), unbias, eps)
    return fma(direction, -step, parameter * kept), mean, square
