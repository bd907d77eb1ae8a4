"""A short run of known values on the scenario's own radios, with its own scheme."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from airfed.core import process
from airfed.core.errors import InputError, RunError
from airfed.core.progress import Progress
from airfed.nodes.transport.wire import Call
from airfed.orchestrator import loading, running
from airfed.orchestrator.cluster.listen import Listen
from airfed.orchestrator.experiment import Experiment
from airfed.orchestrator.link.on_waveforms import OnWaveforms
from airfed.orchestrator.rounds import Rounds
from airfed.orchestrator.scenario import Scenario
from airfed.results.checkpoint import Checkpoint
from airfed.results.records import Verdict
from airfed.studies.doctor import advice, bundle, prediction, verdicts
from airfed.studies.doctor.observations import Observations

ROUNDS = 5
LEAST_VALUES = 1000
MOST_VALUES = 50_000


@process.borrowed()
def examine(
    source: loading.Source,
    overrides: Mapping[str, Any],
    listen: Listen | None,
    progress: Progress,
    bundle_file: Path | None = None,
) -> list[Verdict]:
    """Open the radios, calibrate the links, aggregate known values, and judge all that."""
    if bundle_file and bundle_file.exists():
        raise InputError(f"--bundle: {bundle_file} exists, and is never overwritten; name another")
    given = loading.load(source, overrides)
    experiment = _trial_of(given, in_process=not (given.live or listen), record=bool(bundle_file))
    experiment.prepare({}, progress)
    with tempfile.TemporaryDirectory(prefix="airfed-doctor-") as name:
        scratch = Path(name)
        (scratch / "logs").mkdir()
        observed = None
        try:
            observed = _observe(experiment, scratch, listen, progress)
        except (InputError, RunError) as error:
            found = [Verdict("nodes", "open their radios and run", str(error), False)]
        else:
            found = [*verdicts.of(observed), prediction.verdict(observed), *advice.of(observed)]
        if bundle_file:
            bundle.save(bundle_file, given, found, observed, scratch)
    return found


def _trial_of(given: Scenario, in_process: bool, record: bool) -> Experiment:
    """The scenario with Gaussian values about as many as its own, from all devices in every round."""
    length, _ = given.task.survey(given, given.rounds, given.scheme.signs)
    keys = given.model_dump(mode="json") | {
        "csi": "estimated",
        "rounds": ROUNDS,
        "budget": None,
        "task": {"kind": "vectors", "length": min(max(length, LEAST_VALUES), MOST_VALUES)},
        "participation": {"silence": given.participation.silence},
        "fidelity": "waveform",
        "trials": 1,
        "attack": None,
        "expect": {},
        "record": ["server", "devices"] if record else [],
    }
    if not (given.scheme.over_the_air and _pilots_serve(given)):
        keys["scheme"] = "reed"
    return Experiment.of(loading.load(keys), in_process)


def _pilots_serve(given: Scenario) -> bool:
    """In the emulator a scheme may rely on an oracle for a channel that no pilot could measure."""
    try:
        if model := given.channel_model:
            model.check(given.model_copy(update={"csi": "estimated"}), given.scheme.csi)
    except InputError:
        return False
    return True


def _observe(experiment: Experiment, scratch: Path, listen: Listen | None, progress: Progress) -> Observations:
    scenario = experiment.scenario
    with running.connect(experiment, scratch, listen, progress) as cluster:
        link = OnWaveforms(experiment, cluster, Checkpoint())
        rounds = Rounds(scenario, link)
        records = []
        for round_ in range(1, ROUNDS + 1):
            records.append(rounds.play(round_))
            progress("Test rounds", round_, ROUNDS)
            if not records[0].metrics["participants"]:
                break  # Calibration has failed after several attempts.
        inspections = cluster.call([Call(name, "inspect") for name in scenario.stations])
    return Observations(scenario, records, inspections, link.sounder.impulse_responses)
