"""The keys of the learning task that say what is learned: the data, the model, the loss and the metrics."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Self

from pydantic import field_validator, model_validator

from airfed.core.errors import BadKeyError, InputError, suggest
from airfed.tasks.base import Task
from airfed.tasks.learning import datasets, interpreting, models
from airfed.tasks.learning import metrics as known_metrics
from airfed.tasks.learning.datasets import targets as known_targets
from airfed.tasks.learning.datasets.reading import Normalize, Reading
from airfed.tasks.learning.datasets.targets import Coding, TargetKind
from airfed.tasks.learning.interpreting import GivenKinds
from airfed.tasks.learning.objective import LOSS_COLUMN, LOSSES, Objective
from airfed.tasks.learning.problem import Problem


class ProblemKeys(Task):
    """They lead to a `Problem`, whoever trains on it and how."""

    dataset: str = "digits"
    """`digits`, `mnist`, `fashion-mnist`, `cifar10`, an `.npz` file or `file.py:function`."""
    inputs: GivenKinds = "auto"
    """`images`, `features` or `tokens`, or one of these for each named input. By default what the model takes."""
    normalize: Normalize = "unit"
    """Bytes scaled to [0, 1], inputs with zero mean and unit variance, or as stored. Tokens are never scaled."""
    targets: Coding = "auto"
    """Whether the labels name classes, are the logits' indices, or are values. By default as loss and labels show."""
    model: str = "linear"
    """`linear`, `mlp`, `cnn` or `file.py:function`."""
    loss: str = "cross-entropy"
    """`cross-entropy`, `binary-cross-entropy`, `mse`, `mae`, `huber` or `file.py:function`."""
    metrics: list[str] | None = None
    """What a test reports besides the loss: names, or `file.py:function`. By default `accuracy` or `rmse`."""

    @field_validator("dataset", "model")
    @classmethod
    def _any_case(cls, name: str) -> str:
        names_a_file = ":" in name or "." in name
        return name if names_a_file else name.lower()

    @field_validator("inputs", mode="before")
    @classmethod
    def _known_kinds(cls, given: object) -> object:
        def known(kind: object, choices: tuple[str, ...]) -> str:
            if str(kind).lower() not in choices:
                raise InputError(f"unknown kind {kind!r}; {suggest(str(kind), choices)}")
            return str(kind).lower()

        kinds = ("images", "features", "tokens")
        if isinstance(given, dict):
            return {str(name).lower(): known(kind, kinds) for name, kind in given.items()}
        return known(given, ("auto", *kinds))

    @field_validator("loss")
    @classmethod
    def _known_loss(cls, name: str) -> str:
        if ":" in name:
            return name
        spelt = name.lower().replace("_", "-")
        if spelt not in LOSSES:
            raise InputError(f"unknown loss {name!r}; {suggest(name, LOSSES)} Your own is file.py:function")
        return spelt

    @field_validator("metrics", mode="before")
    @classmethod
    def _listed(cls, given: object) -> object:
        return [given] if isinstance(given, str) else given

    @field_validator("metrics")
    @classmethod
    def _known_metrics(cls, given: list[str] | None) -> list[str] | None:
        if given is None:
            return None
        names = [known_metrics.spelt(name) for name in given]
        for column, count in Counter([*map(known_metrics.column_of, names), LOSS_COLUMN]).items():
            if count > 1:
                raise InputError(f"the column {column} would be there twice; remove one, or rename your function")
        return names

    @model_validator(mode="after")
    def _targets_suit_the_loss(self) -> Self:
        if self.loss in LOSSES and self.targets != "auto":
            takes_classes = LOSSES[self.loss].targets == "classes"
            if takes_classes == (self.targets == "values"):
                raise BadKeyError("targets", f"{self.loss} takes no {self.targets}; remove it, or change task.loss")
        return self

    @property
    def columns(self) -> tuple[str, ...]:  # type: ignore[override]
        return (*map(known_metrics.column_of, self._metric_names()), LOSS_COLUMN)

    def _metric_names(self) -> list[str]:
        return known_metrics.USUAL[self._target_kind()] if self.metrics is None else self.metrics

    def _target_kind(self) -> TargetKind:
        if self.loss in LOSSES:
            return LOSSES[self.loss].targets
        return known_targets.kind_of(self._data(), self.targets)

    def _data(self) -> datasets.Dataset:
        return datasets.load(self.dataset, self._access)

    def _readings(self) -> list[Reading]:
        return interpreting.possible_readings(self._data(), self.inputs, self.normalize, self.model)

    def migrated(self, stored: dict[str, Any]) -> dict[str, Any]:
        """Release 0.1.0 took all labels as the logits' indices, and all arrays with three axes as images.

        A run of it that has been resumed states that, and its original scenario still does not.
        """
        keys = {}
        had_indices = self.targets == "auto" and stored.get("targets", "indices") == "indices"
        if had_indices and known_targets.logits_if_indices(self._data()):
            keys["targets"] = "indices"
        had_images = self.inputs == "auto" and stored.get("inputs", "images") == "images"
        if had_images and self.normalize == "standard" and interpreting.may_be_sequences(self._data().x_train):
            keys["inputs"] = "images"
        return keys

    def preload(self) -> None:
        # This also works out the moments, if they are needed. No model may run before the nodes are forked.
        likeliest = self._readings()[0]
        likeliest.tensors(likeliest.data.x_test, slice(1), "cpu")

    def _problem(self) -> Problem:
        keys = self.model_dump_json(include=set(ProblemKeys.model_fields))
        return _cached_problem(_Request(keys, self._data(), models.find(self.model, self._access), self._find_problem))

    def _forget_problem(self) -> None:
        _cached_problem.cache_clear()

    def _find_problem(self) -> Problem:
        data = self._data()
        kind = self._target_kind()
        readings = self._readings()
        objective = Objective.of(self.loss, self._metric_names(), kind, self._access)

        def problem_with(coding: Coding) -> Problem:
            likeliest = Problem(
                readings[0], known_targets.read(data, kind, coding), objective, self.model, self._access
            )
            return interpreting.choose_reading(likeliest, readings)

        if kind == "classes" and self.targets == "auto":
            problem = interpreting.choose_classes(problem_with, data, self.model)
        else:
            problem = problem_with(self.targets)
        if self.normalize == "standard" and set(problem.reading.kinds.values()) == {"tokens"}:
            raise InputError("task.normalize: the inputs are tokens, which are never scaled; set it to none")
        return problem


@dataclass(frozen=True)
class _Request:
    """All that a problem depends on, and how to find it if it is not in the cache."""

    keys: str
    data: datasets.Dataset
    model_function: Callable[..., Any]
    find: Callable[[], Problem] = field(compare=False)


@lru_cache(maxsize=1)
def _cached_problem(request: _Request) -> Problem:
    """Lets the nodes of one process share the targets, and the attempts that settle what the inputs are."""
    return request.find()
