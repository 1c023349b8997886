"""Saving and loading models, without pickle."""

from taut.storage.archive import Saved, load, read, save
from taut.storage.atomic import atomic_write

__all__ = ["Saved", "atomic_write", "load", "read", "save"]
