"""Data sets: what one is, where it is found, and how it is read."""

from airfed.tasks.learning.datasets.dataset import Dataset
from airfed.tasks.learning.datasets.sources import load

__all__ = ["Dataset", "load"]
