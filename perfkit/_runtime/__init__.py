"""What kernels stand on: compilation and its cache, vectors, atomics and the thread pool."""
