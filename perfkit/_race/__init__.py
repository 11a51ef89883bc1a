"""perfkit's own kernels against every installed peer, and against the machine's limits."""
