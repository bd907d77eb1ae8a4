"""Federated algorithms. Importing a module here makes its kind known."""

from airfed.tasks.learning.algorithms import fedavg, fedprox, fedsgd, scaffold
from airfed.tasks.learning.algorithms.base import Algorithm

__all__ = ["Algorithm", "fedavg", "fedprox", "fedsgd", "scaffold"]
