"""Frozen measurements, and the statistics that turn them into answers."""

from perfkit._results.crossovers import Crossover
from perfkit._results.result import Result
from perfkit._results.samples import Samples
from perfkit._results.table import Row, Table

__all__ = ["Crossover", "Result", "Row", "Samples", "Table"]
