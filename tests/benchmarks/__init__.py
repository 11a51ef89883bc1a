"""Benchmarks of perfkit's own answers. Each module runs as `python -m tests.benchmarks.NAME`."""
