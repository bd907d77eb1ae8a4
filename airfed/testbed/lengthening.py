"""Going on with longer vectors. In all that earlier rounds have left, the added values are zeros."""

from dataclasses import replace

import msgspec
import numpy as np
from torch import Tensor
from torch.nn.functional import pad

from airfed.orchestrator.experiment import Experiment
from airfed.orchestrator.link.base import Link
from airfed.orchestrator.link.on_waveforms import OnWaveforms
from airfed.orchestrator.scenario import Scenario
from airfed.orchestrator.symbols import limits
from airfed.orchestrator.symbols.on_symbols import OnSymbols
from airfed.results.growing_array import GrowingArray
from airfed.results.writer import ResultWriter


def of_link(link: Link, experiment: Experiment) -> None:
    """Only the devices' error memories have a place for each value. Nodes learn the length anew in each round."""
    length = experiment.length
    if isinstance(link, OnWaveforms):
        states = link.air.states
        states.memories = {device: _padded(memory, length) for device, memory in states.memories.items()}
        return
    assert isinstance(link, OnSymbols)
    link.deployment.senders_at_once = limits.senders_at_once(experiment.scenario, length, experiment.shape)
    if link.state.memory is not None:
        link.state = msgspec.structs.replace(link.state, memory=_padded(link.state.memory, length))


def _padded(values: Tensor, length: int) -> Tensor:
    return pad(values, (0, length - values.shape[-1]))


def of_folder(writer: ResultWriter, scenario: Scenario, length: int) -> None:
    """Estimates that have become too long to keep end with the rounds so far."""
    writer.run = replace(writer.run, keys=scenario.model_dump(mode="json"))
    writer.save_scenario()
    if writer.updates:
        writer.updates.vectors = _widened(writer, writer.updates.vectors, "updates.npy", length)
    if writer.estimates and scenario.task.keeps_estimates:
        writer.estimates = _widened(writer, writer.estimates, "estimates.npy", length)
        writer.run = replace(writer.run, estimate_length=length)
    elif writer.estimates:
        writer.arrays.remove(writer.estimates)
        writer.estimates.file.close()
        writer.estimates = None


def _widened(writer: ResultWriter, array: GrowingArray, name: str, length: int) -> GrowingArray:
    """One of the writer's arrays with a longer last axis. Its file is replaced only once the copy is whole."""
    path = writer.folder / name
    rows = np.load(path, mmap_mode="r")
    draft = path.with_suffix(".new")
    wider = GrowingArray(draft, (*rows.shape[1:-1], length), rows=0)
    for row in rows:
        padded = np.zeros((*row.shape[:-1], length), row.dtype)
        padded[..., : row.shape[-1]] = row
        wider.append(padded)
    draft.replace(path)
    array.file.close()
    writer.arrays[writer.arrays.index(array)] = wider
    return wider
