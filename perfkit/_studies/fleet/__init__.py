"""Sweeps and tuning on every host of a Dask cluster."""

from perfkit._studies.fleet.front import fleet

__all__ = ["fleet"]
