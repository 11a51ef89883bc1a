"""Thresholds: what they are, what they are before tuning, and how they are kept."""
