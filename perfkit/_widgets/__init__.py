"""Notebook widgets. Each is a model that holds state and logic, and a view that links to it.

Nothing is imported here: the tuner loads Numba, and the explorer must not.
"""
