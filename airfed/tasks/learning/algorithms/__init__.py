"""Federated algorithms. Importing a module here makes its kind known."""

from airfed.tasks.learning.algorithms import fedavg, fedsgd
from airfed.tasks.learning.algorithms.base import Algorithm

__all__ = ["Algorithm", "fedavg", "fedsgd"]
