import numpy as np
import pytest
import sigmf
from support import command

import airfed

KEYS = {"rounds": 3, "devices": 3, "antennas": 4, "task": "vectors", "record": ["server", "device-1"]}


@pytest.mark.parametrize(
    "changes",
    [
        {"scheme": "reed"},
        {"scheme": "blind"},
        {"scheme": {"kind": "blind", "combiner": "lmmse"}, "csi": "estimated", "channel": "tdl"},
    ],
    ids=str,
)
def test_a_recording_is_valid_and_replays_to_the_live_estimates(run, changes):
    result = run(KEYS | changes | {"calibration": {"fades": 4}})
    for meta in (result.folder / "recordings").glob("*.sigmf-meta"):
        sigmf.fromfile(meta).validate()
    received = sigmf.fromfile(result.folder / "recordings/server-rx.sigmf-meta")
    assert received.read_samples().shape == (result.metrics["samples"].sum(), 4)
    np.testing.assert_array_equal(np.stack(list(airfed.replay(result.folder).values())), result.estimates)
    np.testing.assert_array_equal(
        run(KEYS | changes | {"calibration": {"fades": 4}, "record": []}).estimates, result.estimates
    )


def test_replay_from_the_command_line_with_another_combiner(run):
    result = run(KEYS | {"scheme": "blind"}, in_process=False)
    assert command("replay", result.folder, "--set", "scheme.combiner=normalized").returncode == 0
    other = run(KEYS | {"scheme": {"kind": "blind", "combiner": "normalized"}})
    np.testing.assert_array_equal(np.load(result.folder / "replayed.npy"), other.estimates)
    sent = sigmf.fromfile(result.folder / "recordings/device-1-tx.sigmf-meta").read_samples().reshape(-1, 320)
    assert (abs(sent[:, 64:]) ** 2).sum() == pytest.approx(result.devices[:, 1, 0].sum(), rel=1e-4)
