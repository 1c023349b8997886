"""Fits and predictions on Dask collections, whose rows never come together in one place."""
