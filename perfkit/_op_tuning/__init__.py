"""Tuning the rules of perfkit's own operations."""
