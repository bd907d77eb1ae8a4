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


def convert(folder, datatype, samples_to_bytes):
    meta, data = (folder / f"recordings/server-rx.sigmf-{part}" for part in ("meta", "data"))
    data.write_bytes(samples_to_bytes(np.fromfile(data, "<f4")).tobytes())
    meta.write_text(meta.read_text().replace("cf32_le", datatype))


@pytest.mark.parametrize(
    ("datatype", "converted"),
    [
        ("cf64_le", lambda parts: parts.astype("<f8")),
        ("cf32_be", lambda parts: parts.astype(">f4")),
        ("ci16_le", lambda parts: np.round(parts * 2**15).astype("<i2")),
    ],
)
def test_a_recording_is_read_in_the_type_that_it_declares(run, datatype, converted):
    result = run(KEYS | {"scheme": "blind", "power": 0.01, "channel": {"snr_db": 40}})
    convert(result.folder, datatype, converted)
    np.testing.assert_allclose(np.stack(list(airfed.replay(result.folder).values())), result.estimates, atol=1e-3)


@pytest.mark.parametrize("datatype", ["rf32_le", "cf33_le", "cf64_le"])
def test_a_recording_whose_type_does_not_fit_is_refused(run, datatype):
    result = run(KEYS)
    convert(result.folder, datatype, lambda parts: parts)
    with pytest.raises(airfed.InputError, match="cannot be replayed"):
        airfed.replay(result.folder)
