"""Facts about this computer and process. Free of Numba, and shared by every layer."""
