"""The only importer of Numba: loops that BLAS cannot do."""
