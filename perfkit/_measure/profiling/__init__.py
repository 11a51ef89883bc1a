"""Profiles: one function's cost by line, at each size."""
