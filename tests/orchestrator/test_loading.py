import pytest

import airfed
from airfed.orchestrator import loading

CLEAN = "rounds: 10\nscheme: {kind: reed, chips: 2}\nchannel: {kind: tdl, profile: C, delay_spread: 0.0000003}\n"


def load(tmp_path, text, overrides=None, encoding="utf-8"):
    (path := tmp_path / ("scenario.json" if text.startswith("{") else "scenario.yaml")).write_bytes(
        text.encode(encoding)
    )
    return loading.load(path, overrides)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN.replace("\n", "\r\n"), "utf-8-sig"),
        (CLEAN, "utf-16"),
        (CLEAN.replace("0.0000003", "300e-9").replace("10", "1e1"), "utf-8"),
        (CLEAN.replace("10", "010"), "utf-8"),
        (CLEAN.upper().replace("C,", "c,"), "utf-8"),
        (
            '{\n\t"rounds": 10,\n\t"scheme": {"chips": 2},'
            '\n\t"channel": {"kind": "tdl", "profile": "C", "delay_spread": 3e-7}\n}',
            "utf-8",
        ),
    ],
)
def test_files_as_people_save_them(tmp_path, text, encoding):
    assert load(tmp_path, text, encoding=encoding) == load(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("round: 3", "round: unknown key; did you mean rounds?"),
        ("scheme: {chip: 3}", "scheme.chip: unknown key; did you mean chips?"),
        ("scheme: read", "scheme.kind: unknown scheme 'read'; did you mean reed?"),
        (
            "task: {algorithm: {kind: fedsgd, optimizer: adamm}}",
            "task.algorithm.optimizer.kind: unknown optimizer 'adamm'; did you mean adam?",
        ),
        ("rounds:\xa07\nseed: 1", "no-break spaces"),
        ("seed: 1\nSeed: 2", "line 2: Seed is given twice"),
        ("devices: 0", "devices: 0 cannot be used; it must be greater than or equal to 1"),
        ("devices: yes", "devices: true is not a value"),
        ("power: .nan", "power: nan cannot be used"),
        ("channel: {gains_db: [0, loud]}", "channel.gains_db.1: 'loud' cannot be used"),
        ("channel: {snr_db: 1, noise_power: 1}", "give only one"),
        ("ofdm: {fft_size: 64}", "ofdm.subcarriers: 192 and the null at DC do not fit an FFT of 64"),
        ("ofdm: 3", "ofdm: 3 cannot be used; it must be a section"),
        ("format: 2", "format: 2 cannot be used"),
        ("expect: {mse: {}}", "expect.mse: it expects nothing"),
        ("extends: scenario.yaml", "leads back"),
        ("a: &a [*a]", "alias"),
        ("rounds: [", "scenario.yaml, line"),
        ("", "is empty"),
        ("seed: !!python/object/apply:os.getpid []", "constructor"),
    ],
)
def test_bad_input_names_its_cause(tmp_path, text, message):
    with pytest.raises(airfed.InputError) as refusal:
        load(tmp_path, text)
    assert message in str(refusal.value)


def test_paths_start_at_the_file_that_names_them(tmp_path, monkeypatch):
    (tmp_path / "base").mkdir()
    (tmp_path / "base/base.yaml").write_text("task: {dataset: data.npz, model: net.py:build}")
    monkeypatch.chdir("/")
    task = load(tmp_path, "extends: base/base.yaml").task
    assert (task.dataset, task.model) == (f"{tmp_path}/base/data.npz", f"{tmp_path}/base/net.py:build")
    assert load(tmp_path, "extends: base/base.yaml", {"task.dataset": "other.npz"}).task.dataset == "/other.npz"


def test_changing_a_kind_keeps_only_the_keys_that_fit():
    scenario = loading.load("quickstart", {"scheme.kind": "blind", "channel": "tdl"})
    assert (scenario.scheme.kind, scenario.channel.kind, scenario.channel.snr_db) == ("blind", "tdl", 10)
    assert loading.load("quickstart", {"channel.noise_power": 2}).channel.noise == 2
    with pytest.raises(airfed.InputError, match=r"scheme\.chips: unknown key"):
        loading.load("quickstart", {"scheme.chips": 2, "scheme.kind": "blind"})


def test_a_scenario_too_large_for_memory_is_refused_with_the_estimate(run, tmp_path):
    with pytest.raises(airfed.InputError, match=r"needs about [\d,.]+ GB"):
        run({"antennas": 4096, "task": {"kind": "vectors", "length": 10**9}})
    assert not list(tmp_path.iterdir())


def test_a_description_may_be_empty(tmp_path):
    assert load(tmp_path, f"description:\n{CLEAN}") == load(tmp_path, CLEAN)


def test_a_sweeps_file_is_sent_to_the_sweep():
    with pytest.raises(airfed.InputError, match="run the scenario with airfed sweep"):
        loading.load({"cases": {"Ours": {"scheme": "reed"}}})
