"""A profile's data, and what it says."""
