"""The live page of a run or sweep. It only reads the result folder, and imports no PyTorch."""

from airfed.results.watch.server import PageServer

__all__ = ["PageServer"]
