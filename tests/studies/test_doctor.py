import json
import re
import zipfile

import pytest
from support import ROOT, command, lab

from airfed.core.progress import quiet
from airfed.studies.doctor.examination import examine


def test_doctor_finds_the_offsets_that_the_emulator_was_given():
    settings = "devices=1", "channel=awgn", "impairments={timing_offset: [-300], cfo_ppm: [12]}"
    done = command("doctor", "rayleigh", "--set=channel.snr_db=20", *(f"--set={setting}" for setting in settings))
    assert "timing offset -300 samples" in done.stdout
    assert float(done.stdout.split("Hz (")[1].split()[0]) == pytest.approx(12, abs=0.05)
    assert done.returncode == 0


def test_it_fails_where_oscillators_would_ruin_the_scheme():
    settings = "--set=scheme=inversion", "--set=channel=awgn", "--set=impairments.phase_noise_hz=100"
    done = command("doctor", "rayleigh", *settings)
    assert done.returncode == 1
    assert re.search(r"FAILED +aggregation with inversion", done.stdout)


def doctor(keys, **options):
    verdicts = examine({"task": "vectors"} | keys, {}, None, quiet, **options)
    failures = [f"{verdict.metric}: {verdict.measured}" for verdict in verdicts if not verdict.passed]
    return {verdict.metric: verdict for verdict in verdicts}, "\n".join(failures)


def number(text, after):
    return float(re.search(rf"{after} (-?[\d.]+)", text)[1])


@pytest.mark.slow
def test_it_measures_the_bench_and_saves_a_bundle(tmp_path):
    args = {"server": "bench_offset_ppm=-3", "device-0": "bench_offset_ppm=9,bench_loss_db=12", "device-1": ""}
    keys = lab("b210", "limesdr", "bladerf", args=args, bench={"multipath": False, "latency": 92})
    verdicts, failures = doctor(keys, bundle_file=tmp_path / "bug.zip")
    assert not failures
    link = verdicts["device-0: link"].measured
    assert number(link, "SNR") == pytest.approx(25 - 12, abs=0.5)
    assert number(link, "advance") == pytest.approx(2 * 92, abs=1)
    assert number(link, "offset") == pytest.approx(12 * 2450, rel=0.01)
    assert number(verdicts["advice: device-0 sends"].measured, "raise its tx_gain_db by") == 12
    aggregation = verdicts["aggregation with reed"]
    assert number(aggregation.measured, "nmse") == pytest.approx(number(aggregation.expected, "nmse"), abs=1)
    with zipfile.ZipFile(tmp_path / "bug.zip") as archive:
        assert {"scenario.yaml", "logs/device-1.log", "recordings/server-rx.sigmf-data"} <= set(archive.namelist())
        assert len(json.loads(archive.read("doctor.json"))["verdicts"]) == len(verdicts)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "fault", "keys", "cause"),
    [
        ("b210", "loss_db=200", {}, "device-0: link: it hears no beacon"),
        ("b210", "loss_db=-40", {}, "server: timed bursts: .*saturates"),
        ("b210", "unlocked=1", {"clock": "external"}, "does not lock to its external reference"),
        ("x310", "unlocked=1", {"clock": "external"}, "does not lock to its external reference"),
        ("bladerf", "unlocked=1,bench_offset_ppm=1", {"clock": "external"}, "device-0: link: .*not locked"),
        ("limesdr", "fixed_rate=1", {}, "ofdm.sample_rate"),
        ("b210", "true_rate_ratio=1.1", {}, "device-0: radio: its sample rate is 2.1"),
        ("b210", "true_rate_ratio=1.001", {}, r"device-0: timed bursts: .*wrong sample rate.*\+(9\d\d|10\d\d) ppm"),
        ("b210", "offset_ppm=90", {}, "device-0: link: .*sync.max_ppm"),
        ("b210", "latency=5000", {}, "device-0: link: its timing advance"),
        ("b210", "ignores_time=1", {}, "device-0: link: .*ignores timestamps"),
        ("b210", "loss_db=0", {"backoff_db": 3}, "device-0: timed bursts: .*raise radio.backoff_db"),
    ],
)
def test_it_fails_and_names_the_cause(model, fault, keys, cause):
    _, failures = doctor(lab("b210", model, args={"device-0": f"bench_{fault}"}, **keys))
    assert re.search(cause, failures)


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["inversion", "obda"])
def test_it_fails_for_transmit_csi_without_a_shared_reference(scheme):
    verdicts, failures = doctor(lab("b210", "b210", "b210", lead=0.1) | {"scheme": scheme})
    assert re.search(f"aggregation with {scheme}: .*shared reference", failures)
    assert "free-running carrier" in verdicts["device-0: timed bursts"].measured


@pytest.mark.slow
def test_following_all_its_advice_saturates_nothing():
    keys = lab("b210", "b210", "b210", args={"device-0": "bench_loss_db=10"}, backoff_db=27, tx_gain_db=45)
    radio = keys["radio"]

    def changes(verdicts):
        advice = " ".join(f"{name}: {verdict.measured}" for name, verdict in verdicts.items() if "advice" in name)
        return re.findall(r"advice: (\S+)[^;]*; (raise|lower) (?:its |radio\.)(\w+) by (\d+)", advice)

    advised = changes(doctor(keys)[0])
    assert {key for _, _, key, _ in advised} == {"backoff_db", "tx_gain_db", "rx_gain_db"}
    for node, direction, key, step in advised:
        radio["nodes"].get(node, radio)[key] = radio[key] + int(step) * {"raise": 1, "lower": -1}[direction]
    verdicts, failures = doctor(keys)
    assert not failures
    assert all(direction == "raise" and int(step) < 10 for _, direction, _, step in changes(verdicts))


@pytest.mark.slow
@pytest.mark.parametrize("example", ["usrp", "usrp-x310", "limesdr", "bladerf"])
def test_each_example_passes_on_the_bench(example):
    lab("b210")
    done = command("doctor", ROOT / f"examples/{example}.yaml", "--set", "radio.bench=true")
    assert done.returncode == 0, done.stdout + done.stderr
