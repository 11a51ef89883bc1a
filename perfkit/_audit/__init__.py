"""Audits of a library's threshold, and records of the calls that really happen."""
