"""What devices compute. Importing a module here makes its kind known."""

from airfed.nodes.tasks import learning, vectors
from airfed.nodes.tasks.base import Task

__all__ = ["Task", "learning", "vectors"]
