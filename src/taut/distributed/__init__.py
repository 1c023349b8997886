"""Fits and predictions on Dask collections, whose rows never come together in one place."""

from taut.distributed.data import PartitionedData
from taut.distributed.prediction import lazily
from taut.distributed.splits import distinct

__all__ = ["PartitionedData", "distinct", "lazily"]
