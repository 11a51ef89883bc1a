"""`diff`: two versions of the code under one benchmark, timed in turns."""
