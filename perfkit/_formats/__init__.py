"""Results as files, and as perfplot's objects."""

from perfkit._formats.loading import load
from perfkit._formats.perfplot_bridge import from_perfplot, to_perfplot
from perfkit._formats.saving import save

__all__ = ["from_perfplot", "load", "save", "to_perfplot"]
