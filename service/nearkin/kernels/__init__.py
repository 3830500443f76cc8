"""Compilation with Numba, and the vector operations that kernels are written in."""
