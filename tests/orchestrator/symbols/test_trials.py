"""Many trials: what they share, how they are batched, and what is made of their standard errors."""

import gc
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from support import FLAT, ROOT, assert_same, own, vectors

import airfed
from airfed.orchestrator.symbols import limits
from airfed.orchestrator.symbols.air import SymbolAir
from airfed.orchestrator.symbols.trials import Trials
from airfed.phy.schemes import Scheme

pytestmark = pytest.mark.filterwarnings("error:There is a performance drop")
SMALL = {"fidelity": "symbol", "devices": 3, "rounds": 2, "trials": 40, "task": {"kind": "vectors", "length": 6}}
CLEAN = {"kind": "awgn", "noise_power": 0}
PLUG_IN = """
import math, random, numpy, torch, airfed

class Own(airfed.Scheme):
    def report(self, values, view):
        return {"peak": REPORT}
    def plan(self, view):
        return {"scale": PLAN}
    def encode(self, values, view):
        return ENCODE / view.plan["scale"]
    def decode(self, grid, view):
        return DECODE * view.plan["scale"]
"""
TENSORS = {
    "REPORT": "values.abs().max()",
    "PLAN": "view.reported('peak').max()",
    "ENCODE": "values",
    "DECODE": "grid[0, 0].real",
}


@pytest.fixture
def plug_in(tmp_path):
    def write(**changes):
        code = PLUG_IN
        for name, line in (TENSORS | changes).items():
            code = code.replace(name, line)
        path = tmp_path / f"own{len(list(tmp_path.glob('own*.py')))}.py"
        path.write_text(code)
        return f"{path}:Own"

    return write


@pytest.fixture
def ways(monkeypatch):
    """How each batch has been run."""
    found = []
    play = Trials._play

    def watched(self, trials, batching):
        tallies = play(self, trials, batching)
        found.append(batching)
        return tallies

    monkeypatch.setattr(Trials, "_play", watched)
    return found


@pytest.mark.parametrize("kind", sorted(Scheme.kinds.keys() - {"digital"}))
def test_every_analog_scheme_is_batched(run, ways, kind):
    run(SMALL | {"scheme": kind, "channel": FLAT | {"gains_db": [0, -3, 3]}, "participation": {"stragglers": 0.2}})
    assert all(way.trials for way in ways)


@pytest.mark.parametrize("policy", ["plug-in", "exact", "dqn"])
def test_every_power_policy_is_batched(run, ways, policy):
    scheme = {"kind": "power-control", "policy": policy} | ({"dqn": {"steps": 5}} if policy == "dqn" else {})
    run(SMALL | {"scheme": scheme, "channel": FLAT})
    assert ways == [(True, True)]


def test_a_plug_in_of_tensor_operations_is_batched_with_no_extra_code(run, plug_in, ways):
    result = run(SMALL | {"scheme": plug_in(), "channel": CLEAN})
    assert ways == [(True, True)] and not result.events
    assert result.summary["nmse"] < 1e-10


@pytest.mark.parametrize(
    ("change", "line", "way"),
    [
        ({"REPORT": "values.abs().max().item()"}, 6, (False, False)),
        ({"PLAN": "max(report['peak'] for report in view.reports)"}, 8, (False, True)),
        ({"REPORT": "values.abs().max() * [1, 1, 1][view.device]"}, 6, (True, False)),
    ],
    ids=str,
)
def test_one_that_cannot_be_batched_is_right_and_its_author_is_told_the_line(run, plug_in, ways, change, line, way):
    keys = SMALL | {"channel": "awgn", "trials": 100, "rounds": 1}
    with pytest.warns(RuntimeWarning, match="cannot run in a batch") as warned:
        slow = run(keys | {"scheme": plug_in(**change)})
    assert ways[-1] == way and [warning.lineno for warning in warned] == [line]
    (event,) = slow.events
    assert next(iter(change.values())) in event["detail"] and f"line {line}" in event["detail"]
    fast = run(keys | {"scheme": plug_in(), "trials": 4000}).summary
    assert abs(slow.summary["mse"] - fast["mse"]) < 4 * slow.summary["mse_sem"]


@pytest.mark.parametrize(
    ("encode", "mse"),
    [
        ("values * (view.device in {0, 1})", 1 / 9),
        ("(values + numpy.random.default_rng().normal())", 3),
        ("(values + random.gauss(0, 1))", 3),
        ("(values + numpy.random.default_rng(view.generator('own').initial_seed()).normal())", 3),
    ],
)
def test_plain_python_that_would_run_once_for_a_batch_is_found_out(run, plug_in, encode, mse):
    with pytest.warns(RuntimeWarning, match="runs by itself"):
        summary = run(SMALL | {"scheme": plug_in(ENCODE=encode), "channel": CLEAN, "trials": 100, "rounds": 1}).summary
    assert summary["mse"] == pytest.approx(mse, abs=5 * summary["mse_sem"])
    assert 0.02 < summary["mse_sem"] / mse < 0.3


@pytest.mark.filterwarnings("ignore:There is a performance drop")
@pytest.mark.parametrize("trials", [1, 200])
def test_changing_values_in_place_leaves_the_truth_alone(run, plug_in, trials):
    keys = SMALL | {"scheme": plug_in(REPORT="values.mul_(2).abs().max()"), "channel": CLEAN, "trials": trials}
    assert run(keys).summary["nmse"] == pytest.approx(1, rel=1e-4)


def test_the_tutorials_scheme_runs_unchanged(run):
    with pytest.warns(RuntimeWarning, match="cannot run in a batch"):
        result = run(SMALL | {"scheme": f"{ROOT}/examples/regularised.py:Regularised", "channel": "awgn", "trials": 5})
    assert result.summary["nmse"] < 0.1


def test_a_reduction_over_everything_cannot_mix_trials(run, plug_in):
    """Taking off the mean of one trial's 6 values leaves a sixth of their power as the error, and that of all none."""
    summary = run(
        SMALL | {"scheme": plug_in(DECODE="(grid[0, 0] - grid.mean()).real"), "channel": CLEAN, "trials": 3000}
    ).summary
    assert summary["mse"] == pytest.approx(1 / 3 / 6, abs=4 * summary["mse_sem"])


def test_a_real_error_names_its_line(run, plug_in):
    with pytest.raises(airfed.RunError, match=r"grid\[9\].*line 12.*IndexError"):
        run(SMALL | {"scheme": plug_in(DECODE="grid[9]")})


@pytest.mark.parametrize(
    "name", ["Scrambling", "Talkative", "Choosy", "ChoosyOffTheAir", "Uneven", "Centring", "Aligning"]
)
@pytest.mark.filterwarnings("ignore:this line cannot run in a batch")
@pytest.mark.parametrize("trials", [1, 3])
def test_all_of_the_interface_works_on_symbols(run, name, trials):
    summary = run(SMALL | {"scheme": own(name), "channel": CLEAN, "trials": trials}).summary
    assert summary["nmse"] < 1e-9
    assert (summary["mse_scheduled"] > 1e-3) == name.startswith("Choosy")


def test_each_trial_has_its_own_memory_and_state(run, tmp_path, ways):
    (tmp_path / "late.py").write_text(
        """
import airfed

class Late(airfed.Scheme):
    "Devices send their values a round late, and the server counts on that."
    def encode(self, values, view):
        earlier = view.memory.clone()
        view.memory = values
        return earlier + 1j * values
    def decode(self, grid, view):
        forgotten = grid[0, 0].real - view.state.get("sum", 0)
        view.state["sum"] = grid[0, 0].imag
        return grid[0, 0].imag + forgotten
"""
    )
    result = run(SMALL | {"scheme": f"{tmp_path}/late.py:Late", "channel": CLEAN, "rounds": 4})
    assert ways == [(True, True)] and result.summary["nmse"] < 1e-10


@pytest.mark.parametrize("scheme", ["reed", "blind", "inversion"])
def test_a_long_run_has_other_draws_and_the_same_error(run, monkeypatch, scheme):
    keys = SMALL | {"scheme": scheme, "trials": 4000, "rounds": 1, "channel": {"kind": "rayleigh", "snr_db": 5}}
    keys["task"] = {"kind": "vectors", "length": 5, "mean": 1, "std": 2}
    short = run(keys).metrics
    monkeypatch.setattr(limits, "BULK_GAINS", 0)
    long = run(keys).metrics
    assert 0 < abs(long["mse"][0] - short["mse"][0]) < 4 * np.hypot(long["mse_sem"][0], short["mse_sem"][0])


def test_a_rounds_tensors_are_freed_without_waiting_for_a_collection():
    link = airfed.SymbolLink(SMALL | {"scheme": "inversion"})
    gc.collect()
    gc.disable()
    try:
        link.aggregate(2)
        assert not any(type(kept) is SymbolAir for kept in gc.get_objects())
    finally:
        gc.enable()


def test_the_standard_error_is_that_of_the_mean(run, monkeypatch):
    monkeypatch.setattr(limits, "MOST_TRIALS", 64)
    metrics = run(SMALL | {"scheme": "blind", "trials": 150, "rounds": 60, "devices": 2}).metrics
    assert metrics["mse"].std(ddof=1) / np.sqrt(np.mean(metrics["mse_sem"] ** 2)) == pytest.approx(1, abs=0.3)


@pytest.mark.parametrize("channel", [FLAT | {"time_correlation": 1}, {"kind": "tdl", "delay_spread": 1e-9}], ids=str)
def test_each_trial_fades_by_itself_and_keeps_its_fade(run, channel):
    keys = SMALL | {"scheme": "inversion", "devices": 1, "channel": channel, "trials": 2000, "round_interval": 0}
    metrics = run(keys | {"sync": {"turnaround": 0}}, {"channel.noise_power": 0, "task.std": 0, "task.mean": 1}).metrics
    outage = 1 - np.exp(-0.1)
    assert metrics["mse"][0] == pytest.approx(outage, abs=4 * metrics["mse_sem"][0])
    assert metrics["mse"][1] == pytest.approx(metrics["mse"][0], abs=0.002)


def test_the_standard_error_of_a_run_allows_for_rounds_that_are_alike(run):
    channel = FLAT | {"time_correlation": 1, "noise_power": 0}
    task = {"kind": "vectors", "length": 2, "mean": 1, "std": 0}
    result = run(
        SMALL | {"scheme": "inversion", "channel": channel, "task": task, "devices": 1, "rounds": 9, "trials": 200}
    )
    assert result.summary["mse_sem"] == pytest.approx(result.metrics["mse_sem"][0], rel=1e-3)


def test_an_own_channel_that_moves_is_another_in_each_trial_or_is_refused(run, tmp_path):
    (tmp_path / "echo.py").write_text(
        """
import torch, airfed

class Echo(airfed.TapChannel):
    leaving: float = 0
    def paths(self, setup):
        def gains(seconds):
            echo = torch.exp(2j * torch.pi * 47 * seconds)
            paths = torch.stack([echo * 0 + 1, echo], 1) / (1 + self.leaving * seconds.abs()[:, None])
            return paths[:, None, None].expand(-1, setup.devices, 1, -1)
        return airfed.Paths(gains, torch.zeros(setup.devices, 2), doppler=47)
"""
    )
    keys = SMALL | {"scheme": "inversion", "channel": f"{tmp_path}/echo.py:Echo", "trials": 300}
    metrics = run(keys).metrics
    assert abs(metrics["mse"][0] - metrics["mse"][1]) < 5 * metrics["mse_sem"].max() < metrics["mse"][0] * 2
    with pytest.raises(airfed.InputError, match="mean powers change with time"):
        run(keys, {"channel.leaving": 0.1})


@pytest.mark.parametrize("bulk_gains", [0, limits.BULK_GAINS])
def test_results_do_not_depend_on_the_cores_or_on_resuming(run, monkeypatch, bulk_gains):
    monkeypatch.setattr(limits, "BULK_GAINS", bulk_gains)
    monkeypatch.setattr(limits, "MOST_TRIALS", 16)
    keys = SMALL | {
        "scheme": "power-control",
        "channel": FLAT,
        "trials": 70,
        "rounds": 3,
        "participation": {"stragglers": 0.3},
    }
    monkeypatch.setattr("airfed.core.threads.cores", lambda: 1)
    reference = run(keys)
    monkeypatch.setattr("airfed.core.threads.cores", lambda: 4)
    assert_same(run(keys, out=run(keys, {"rounds": 1}).folder, resume=True), reference)


@pytest.mark.parametrize(
    "keys",
    [
        {"scheme": "power-control", "channel": FLAT | {"time_correlation": 0.9}, "csi": "estimated"},
        {"scheme": own("Rounding"), "attack": {"devices": [0]}, "participation": {"fraction": 0.7}},
        {"scheme": own("Choosy"), "channel": "awgn"},
        {"task": {"model": "mlp", "algorithm": {"kind": "fedsgd", "optimizer": "adam"}}, "devices": 12},
    ],
    ids=["links", "memory", "devices' states", "learning"],
)
@pytest.mark.filterwarnings("ignore:this line cannot run in a batch")
def test_one_trial_resumes_from_its_checkpoint(run, keys):
    keys = SMALL | {"trials": 1, "rounds": 4} | keys
    resumed = run(keys, out=run(keys, {"rounds": 2}).folder, resume=True)
    assert_same(resumed, run(keys))


def test_a_device_whose_pilots_are_lost_sits_out(run):
    keys = SMALL | {"csi": "estimated", "channel": {"gains_db": [0, -90, 0]}, "trials": 3}
    result = run(keys)
    assert result.summary["participants"] == 2
    assert {(event["node"], event["event"]) for event in result.events} == {("device-1", "not calibrated")}
    assert result.summary["mse_scheduled"] != result.summary["mse"]


def test_one_round_of_trials_can_be_checked_and_can_fail(run, tmp_path):
    keys = SMALL | {"scheme": "reed", "trials": 5000, "rounds": 1}
    assert run(keys | {"expect": {"mse": {"theory": True}}}).passed
    baseline = {"expect": {name: {"baseline": str(run(keys).folder)} for name in ("mse", "nmse")}}
    assert run(keys | baseline, {"seed": 1}).passed
    assert not run(keys | baseline, {"seed": 1, "channel.snr_db": 0}).passed
    (tmp_path / "wrong.py").write_text(
        "from airfed.phy.schemes.reed import Reed\nclass Wrong(Reed):\n"
        "    def theory(self, view, truth): return 1.15 * super().theory(view, truth)"
    )
    assert not run(keys | {"expect": {"mse": {"theory": True}}, "scheme": f"{tmp_path}/wrong.py:Wrong"}).passed


def test_a_charts_band_comes_from_the_trials(run):
    from airfed.results.figures.charts import against_rounds, summary_line

    result = run(SMALL)
    sems = result.metrics["mse_sem"]
    np.testing.assert_allclose(against_rounds("", "", {"": [result]}, "mse").lines[0].band, 1.96 * sems)
    np.testing.assert_allclose(
        summary_line("", [0], [[result]], "mse").band, 1.96 * result.metrics["mse_running_sem"][-1]
    )


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"impairments": {"cfo_ppm": 1}}, "impairments.cfo_ppm: it acts on samples"),
        ({"impairments": {"server": {"converter_bits": 8}}}, "impairments.server: it acts on samples"),
        ({"record": ["server"]}, "no samples to record"),
        ({"radio": own("Spoiling", payload=1)}, "takes samples"),
        ({"processes": 2}, "in one process"),
        ({"participation": {"deadline": 1}}, "does not time each device"),
        (
            {"channel": {"kind": "tdl", "delay_spread": 1e-6}, "ofdm": {"cyclic_prefix": 16}},
            "cyclic_prefix: 16 samples are too few",
        ),
        ({"task": "learning"}, "the task learning has none"),
        ({"fidelity": "waveform"}, "add fidelity: symbol"),
        ({"task": {"kind": "vectors", "length": 10**10}}, "GB of memory"),
    ],
    ids=lambda given: given if isinstance(given, str) else "",
)
def test_what_symbols_cannot_show_is_refused(run, tmp_path, keys, reason):
    with pytest.raises(airfed.InputError, match=reason):
        run(SMALL | keys, out=tmp_path / "refused")
    assert not (tmp_path / "refused").exists()


def test_gradients_reach_values_and_tables(tmp_path):
    link = airfed.SymbolLink(SMALL | {"scheme": "inversion", "channel": CLEAN}, {"task.weights": [1, 1, 2]})
    values = torch.randn(5, 3, 6, generator=torch.Generator().manual_seed(0), requires_grad=True)
    estimates, truths = link.aggregate(values)
    torch.testing.assert_close(estimates, torch.tensor([0.25, 0.25, 0.5]) @ values)
    torch.testing.assert_close(estimates, truths)
    estimates.sum().backward()
    torch.testing.assert_close(values.grad, torch.tensor([0.25, 0.25, 0.5])[:, None].expand(5, 3, 6), atol=1e-5, rtol=0)

    def error(log_gain):
        link = airfed.SymbolLink("sensors", {"scheme": f"{ROOT}/examples/learned.py:Learned"})
        link.tables["log_gain"] = log_gain
        estimates, truths = link.aggregate(50)
        return (estimates - truths).square().mean()

    (slope,) = torch.autograd.grad(error(at := torch.zeros(1, requires_grad=True)), at)
    assert slope.item() == pytest.approx(
        (error(at.detach() + 0.01) - error(at.detach() - 0.01)).item() / 0.02, rel=0.01
    )
    assert not torch.equal(link.aggregate(2)[1], link.aggregate(2)[1])


@pytest.mark.parametrize("kind", ["reed", "blind", "inversion", "power-control", "compressed", "geometric-median"])
@pytest.mark.parametrize("length", [1, 6])
def test_gradients_are_the_slopes_also_where_a_device_is_silent(kind, length):
    def mean_square(values):
        link = airfed.SymbolLink(SMALL | {"scheme": kind, "channel": FLAT}, {"task.length": length})
        return link.aggregate(values)[0].square().mean()

    values = torch.randn(20, 3, length, generator=torch.Generator().manual_seed(0))
    direction = values * torch.tensor([[1.0], [0.5], [0.0]])
    (gradient,) = torch.autograd.grad(mean_square(at := values.clone().requires_grad_()), at)
    slope = (mean_square(values + 0.002 * direction) - mean_square(values - 0.002 * direction)) / 0.004
    assert (gradient * direction).sum().item() == pytest.approx(slope.item(), rel=0.02)


def test_a_scheme_that_cannot_be_batched_cannot_be_trained(plug_in):
    link = airfed.SymbolLink(SMALL | {"scheme": plug_in(REPORT="values.abs().max().item()")})
    with pytest.raises(airfed.RunError, match=r"item\(\).*line 6"):
        link.aggregate(4)


@pytest.mark.slow
def test_the_example_learns_a_policy_that_holds_on_waveforms(tmp_path):
    printed = subprocess.check_output([sys.executable, ROOT / "examples/learned.py"], cwd=tmp_path, text=True)
    untrained, learned, inversion, optimal = (float(line.split()[-1]) for line in printed.splitlines())
    assert optimal < learned < 1.2 * optimal
    assert 2 * learned < min(untrained, inversion)


@pytest.mark.slow
def test_memory_does_not_grow_with_the_trials(tmp_path):
    script = """
import resource, airfed
for trials in (20_000, 400_000):
    airfed.run("sensors", {"fidelity": "symbol", "trials": trials, "rounds": 1}, report=False)
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""
    few, many = map(int, subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=os.environ).split())
    assert many < few + 100_000  # In kB. The values alone would take a million.


@pytest.mark.parametrize("trials", [1, 100])
def test_a_global_draw_that_the_first_round_does_not_show_is_found_out(run, plug_in, trials):
    encode = "(values + (view.round > 1) * torch.tensor(numpy.random.randn(300)).float())"
    keys = SMALL | {"scheme": plug_in(ENCODE=encode), "channel": CLEAN, "trials": trials, "task.length": 300}
    with pytest.warns(RuntimeWarning, match="runs by itself"):
        mse = run(SMALL, keys).metrics["mse"]
    assert mse[1] == pytest.approx(3, rel=0.35)  # One draw for all three devices would give 9.


FIRST_TWO = """
class FirstTwo(Own):
    def select_senders(self, view):
        return torch.arange(len(view.devices)) < 2
"""


@pytest.mark.parametrize("keys", [{"trials": 1}, {}, {"participation": {"fraction": 0.75}, "trials": 2000}], ids=str)
def test_attackers_keep_their_places_among_the_senders(run, plug_in, tmp_path, keys):
    """Device 0 sends -1 in place of 1, and with the next it makes a mean of 0. It sits out a quarter of the trials."""
    path = Path(plug_in().removesuffix(":Own"))
    path.write_text(path.read_text() + FIRST_TWO)
    attacked = {"attack": {"kind": "sign-flip", "devices": [0], "scale": 1}, "scheme": f"{path}:FirstTwo"}
    task = {"devices": 4, "task": vectors(tmp_path, np.ones((4, 2))), "channel": CLEAN}
    summary = run(SMALL | attacked | task | keys).summary
    assert summary["mse"] == pytest.approx(0.75 if "participation" in keys else 1, abs=0.04)
