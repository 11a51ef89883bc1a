"""Matrices from files: Matrix Market and SciPy's .npz."""

from perfkit._formats.matrices.reading import read_matrix

__all__ = ["read_matrix"]
