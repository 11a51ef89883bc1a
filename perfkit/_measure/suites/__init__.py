"""Benchmarks that were written for asv or pytest, run unchanged."""
