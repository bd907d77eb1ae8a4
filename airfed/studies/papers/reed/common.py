"""What REED's studies share."""

import numpy as np

from airfed.results.result import Result
from airfed.studies.papers.measures import accuracies, mean_and_spread
from airfed.studies.papers.study import Overrides

SCENARIO = "papers/reed"
SMALL_TASK: Overrides = {
    "task.dataset": "digits",
    "task.model": "mlp",
    "task.algorithm.batch_size": 16,
    "task.algorithm.lr": 0.1,
    "rounds": 30,
}
"""What the quick edition learns. The studies of correlation and drift take it in both editions, and so can afford more
seeds."""
SEEDS = (1, 2, 3)
MORE_SEEDS = (1, 2, 3, 4, 5)
VECTORS_TASK = {"kind": "vectors", "length": 2000}
FADING_PER_ELEMENT: Overrides = {"channel.coherence": "symbol", "channel.frequency_correlation": 0}


def last_ten(results: list[Result]) -> np.ndarray:
    """Each run's accuracy in percent over its last ten rounds, which varies less than that of the last one."""
    return accuracies(results, last=10)


def accuracy_cells(results: list[Result]) -> list[str]:
    """That of the last round, and that of the last ten."""
    return [mean_and_spread(accuracies(results)), mean_and_spread(last_ten(results))]
