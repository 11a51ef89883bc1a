"""Notebook widgets. Each is a model that holds state and logic, and a view that links to it."""

from perfkit._widgets.tuning import Tuner, tuner

__all__ = ["Tuner", "tuner"]
