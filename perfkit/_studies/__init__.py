"""Where measuring meets computing: ready-made sweeps, the tuner, the race and fleets."""
