"""What a scenario may not ask of the symbol link, and how much of a run it takes on at a time."""

import math

from airfed.core.errors import InputError
from airfed.core.threads import MOST_THREADS
from airfed.nodes.radios.emulated import Emulated
from airfed.orchestrator.scenario import Scenario
from airfed.phy.channels.grid import GridChannel
from airfed.phy.impairments.keys import Impairments
from airfed.phy.window import COHERENT

GROUP_GAINS = 2**20
"""Senders go in groups of about so many elements, counted at all antennas."""
BATCH_GAINS = 2**21
"""And trials in batches of so many."""
BULK_GAINS = 2**22
"""A round with fewer in all its trials is not worth loading `bulk_draws` for."""
MOST_TRIALS = 2**16
"""The most in a batch."""
WORTH_A_BATCH = 1024
"""So many trials are worth a batch of their own if that gives another thread some work."""


def check(scenario: Scenario) -> None:
    """Refuse all that needs samples or processes."""
    remedy = "remove it, or use fidelity: waveform"
    for name, value in scenario.impairments:
        if value != getattr(Impairments(), name):
            raise InputError(f"impairments.{name}: it acts on samples, and fidelity: symbol has none; {remedy}")
    for interferer in scenario.interferers:
        if not interferer.is_even:
            raise InputError(f"interferers: a {interferer.kind} is samples, and fidelity: symbol has none; {remedy}")
        if scenario.measures_link_powers:
            raise InputError(
                "interferers: only a waveform shows what they do to the pilots of csi: estimated or of drift; "
                "use fidelity: waveform"
            )
    if scenario.record:
        raise InputError(f"record: fidelity: symbol has no samples to record; {remedy}")
    if type(scenario.radio) is not Emulated:
        raise InputError(f"radio: {scenario.radio.kind} takes samples, and fidelity: symbol has none; {remedy}")
    if scenario.processes:
        raise InputError(f"processes: fidelity: symbol runs all devices in one process; {remedy}")
    if scenario.participation.deadline:
        raise InputError(f"participation.deadline: fidelity: symbol does not time each device; {remedy}")
    if scenario.trials > 1 and not scenario.task.has_trials:
        raise InputError(f"trials: the task {scenario.task.kind} has none; use vectors, or seeds in a sweep")


def gains_per_sender(scenario: Scenario, length: int, shape: tuple[int, int]) -> int:
    """About how many complex numbers the largest array of a round holds for each sender."""
    elements = max(math.prod(shape), length // 2)
    at_server = math.ceil(2 * elements * scenario.antennas / scenario.devices)
    channel = scenario.channel.gains_per_link(scenario, elements, scenario.scheme.csi) * scenario.antennas
    pilots = scenario.ofdm.subcarriers * scenario.antennas if scenario.measures_link_powers else 0
    return max(elements, at_server, channel, pilots)


def senders_at_once(scenario: Scenario, length: int, shape: tuple[int, int]) -> int:
    return max(1, GROUP_GAINS // gains_per_sender(scenario, length, shape))


def trials_at_once(scenario: Scenario, length: int, shape: tuple[int, int]) -> int:
    """It follows from the scenario alone, so that the results do not depend on the machine."""
    gains = scenario.devices * gains_per_sender(scenario, length, shape)
    largest = max(1, min(MOST_TRIALS, BATCH_GAINS // gains))
    batches = max(math.ceil(scenario.trials / largest), min(MOST_THREADS, scenario.trials // WORTH_A_BATCH))
    shared_evenly = min(MOST_THREADS, 2 ** math.ceil(math.log2(batches)))  # Among any power of two of threads.
    batches = shared_evenly * math.ceil(batches / shared_evenly)
    return math.ceil(scenario.trials / batches)


def draws_in_bulk(scenario: Scenario, length: int, shape: tuple[int, int]) -> bool:
    """The number of rounds has no say, so that a longer run begins as a shorter one does."""
    return scenario.trials * scenario.devices * gains_per_sender(scenario, length, shape) >= BULK_GAINS


def bytes_needed(scenario: Scenario, length: int, shape: tuple[int, int]) -> int:
    """For one trial. A scheme that knows its channel beforehand holds that, and its burst, for all senders at once."""
    scheme = scenario.scheme
    grid = 8 * math.prod(shape)
    per_device = 4 * length
    channel = scenario.channel
    is_drawn_for_all = isinstance(channel, GridChannel) and channel.time_correlation > 0
    if scheme.csi in (*COHERENT, "each") or scheme.turns or is_drawn_for_all:
        per_device += 4 * grid * scenario.antennas
    return scenario.devices * per_device + 8 * grid * scenario.antennas
