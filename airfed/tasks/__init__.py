"""What devices compute. Importing a task here makes its kind known."""

from airfed.tasks.base import Task
from airfed.tasks.external import External
from airfed.tasks.learning.task import Learning
from airfed.tasks.vectors.task import Vectors

__all__ = ["External", "Learning", "Task", "Vectors"]
