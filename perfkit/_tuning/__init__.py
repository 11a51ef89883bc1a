"""Tuning anything that has candidates and a size: search, fit, confirm."""
