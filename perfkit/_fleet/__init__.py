"""Sweeps and tuning on every host of a Dask cluster."""

from perfkit._fleet.front import fleet

__all__ = ["fleet"]
