"""Ready-made sweeps."""
