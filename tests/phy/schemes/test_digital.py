"""The digital uplink against Sionna's own link, Shannon's bound, and fixed modulations and rates."""

import json

import numpy as np
import pytest
import torch
from support import FLAT, assert_mean, gaussian, vectors

import airfed
from airfed.phy.schemes.digital import qam
from airfed.phy.schemes.digital.block_code import BlockCode
from airfed.phy.sionna_import import sionna

STATED = {"kind": "digital", "modulation": "qpsk", "code_rate": 0.5}
BLOCK_VALUES = 125
"""With their CRC they make the 1,024 bits of one block."""
BLOCK_BITS = 1024


def scenario(channel, devices=1, blocks=1, rounds=1, scheme=None, **keys):
    task = {"kind": "vectors", "length": blocks * BLOCK_VALUES}
    scheme = {"kind": "digital"} | (scheme or {})
    return {"rounds": rounds, "devices": devices, "task": task, "scheme": scheme, "channel": channel, **keys}


def awgn(snr_db, **keys):
    return {"kind": "awgn", "snr_db": snr_db, **keys}


def plans_of(result):
    """That of each exchange in a run with ``record: [server]``."""
    recording = json.loads((result.folder / "recordings/server-rx.sigmf-meta").read_text())
    return [annotation["airfed:plan"] for annotation in recording["annotations"] if "airfed:plan" in annotation]


def uses_per_block(result):
    return result.summary["channel_uses"] / result.summary["blocks"]


def shannon_uses(snr):
    """The fewest for one block, given the SNRs of its symbols."""
    return BLOCK_BITS / np.log2(1 + np.asarray(snr)).mean()


@pytest.mark.parametrize(("bits", "graph"), [(40, "bg2"), (600, "bg2"), (1000, "bg2"), (1024, "bg1"), (4500, "bg1")])
def test_the_codewords_are_sionnas_and_decode_from_any_length(bits, graph):
    code = BlockCode(bits, graph)
    data = torch.randint(2, (3, bits - 24), generator=torch.Generator().manual_seed(0))
    fec = sionna().fec
    theirs = fec.ldpc.LDPC5GEncoder(bits, code.codeword_bits, bg=graph)(fec.crc.CRCEncoder("CRC24A")(data.float()))
    assert torch.equal(code.encode(data).float(), theirs)
    for length in (round(1.3 * bits), 2 * bits + 1, code.codeword_bits):
        decoded = code.decode(8 * theirs[:, :length] - 4)
        assert decoded.passed.all() and torch.equal(decoded.bits, data.float())


@pytest.mark.parametrize("bits_per_symbol", [2, 4, 6, 8])
def test_the_soft_bits_are_sionnas(bits_per_symbol):
    heard = gaussian(2, 50)
    noise = 0.1 + abs(gaussian(2, 50, seed=1))
    theirs = sionna().mapping.Demapper("app", "qam", bits_per_symbol)(heard, noise)
    interleaved = theirs.view(2, 50, bits_per_symbol).transpose(1, 2).flatten(1)
    torch.testing.assert_close(qam.demodulate(heard, noise, bits_per_symbol), interleaved, atol=1e-3, rtol=1e-3)


@pytest.mark.slow
def test_block_errors_match_sionna_alone(run):
    scheme = STATED | {"block_bits": 152}
    noise = 10**-0.16
    result = run(
        {
            "rounds": 5,
            "devices": 2,
            "task": {"kind": "vectors", "length": 1600},
            "scheme": scheme,
            "channel": {"kind": "awgn", "noise_power": noise},
        }
    )
    phy = sionna()
    phy.config.seed = 1
    encoder = phy.fec.ldpc.LDPC5GEncoder(152, 304, 2)
    bits = phy.mapping.BinarySource()([1000, 152])
    sent = phy.mapping.Mapper("qam", 2)(encoder(bits))
    heard = phy.channel.AWGN()(sent, noise)
    llrs = phy.mapping.Demapper("app", "qam", 2)(heard, torch.tensor(noise))
    decoded = phy.fec.ldpc.LDPC5GDecoder(encoder, num_iter=20)(llrs)
    theirs = (decoded != bits).any(1).float().mean().item()
    ours = result.summary["failed_blocks"] / result.summary["blocks"]
    assert 0.1 < theirs < 0.9
    assert abs(ours - theirs) < 4 * np.sqrt(2 * theirs * (1 - theirs) / 1000)


def test_a_failed_block_is_dropped_and_the_rest_are_reweighted(run, tmp_path):
    keys = {"rounds": 1, "task": vectors(tmp_path, np.array([[1.0], [3], [100]]).repeat(200, 1)), "scheme": "digital"}
    result = run(keys | {"channel": {"kind": "awgn", "gains_db": [0, 0, -60]}})
    assert result.summary["failed_blocks"] == 2
    np.testing.assert_allclose(result.estimates, 2, rtol=1e-5)


def test_a_weak_device_is_decoded_beside_a_strong_one(run):
    keys = {"rounds": 2, "devices": 2, "task": "vectors", "scheme": "digital"}
    result = run(keys | {"channel": {"snr_db": 90, "gains_db": [0, -60]}})
    assert result.summary["failed_blocks"] == 0
    assert result.summary["nmse"] < 1e-4


def test_a_stated_modulation_and_rate_need_no_plan_and_repeat_nothing(run):
    result = run(scenario(awgn(10, gains_db=[0, -13]), devices=2, blocks=2, scheme=STATED))
    costs = [result.summary[name] for name in ("channel_uses", "control_bits", "exchanges", "failed_blocks")]
    assert costs == [2 * 2 * 1024, 2 * 32, 1, 2]
    assert "repeated_blocks" not in result.metrics


def test_a_repeat_is_combined_with_the_first_attempt_and_counted_in_full(run):
    channel = awgn(10, gains_db=[0, -13])
    result = run(scenario(channel, devices=2, blocks=2, scheme=STATED | {"repeats": 1}, record=["server"]))
    summary = result.summary
    assert [summary[name] for name in ("blocks", "failed_blocks", "repeated_blocks", "exchanges")] == [4, 0, 2, 2]
    assert summary["nmse"] < 1e-4
    strong, weak = plans_of(result)[1]["symbols"]
    assert strong == 0
    assert weak < shannon_uses(10**-0.3) < 1024 + weak, "neither attempt can be enough by itself"
    assert summary["channel_uses"] == 2 * 2 * 1024 + 2 * weak
    assert result.devices[0, :, 0] == pytest.approx([2 * 1024, 2 * 1024 + 2 * weak], rel=1e-6)
    assert summary["energy"] == pytest.approx(2 * 1024 + weak, rel=1e-6)
    ofdm_symbols = 2 * np.ceil(2 * 1024 / 192) + np.ceil(2 * weak / 192)
    assert summary["airtime"] == ofdm_symbols * 320 / 7.68e6
    assert summary["control_bits"] == 2 * 32 + 16 + 2  # Both peaks; the weak device's symbols, and its two flags.


def test_a_weak_device_costs_only_its_own_airtime(run):
    def costs(*gains_db):
        keys = scenario(awgn(25, gains_db=list(gains_db)), devices=len(gains_db), scheme={"repeats": 0})
        summary = run(keys).summary
        assert summary["failed_blocks"] == 0
        return np.array([summary["channel_uses"], summary["samples"], summary["control_bits"]])

    strong = costs(0)
    weak = costs(-27)
    assert weak[0] > 10 * strong[0]
    assert strong[2] == 32 + 2 + 16  # Its peak, its modulation and its symbols.
    np.testing.assert_array_equal(costs(0, -27, 0), 2 * strong + weak)


def test_a_link_below_the_lowest_rate_is_served_up_to_the_limit(run):
    assert 5 * BLOCK_BITS / 2 < shannon_uses(0.1) < 8 * BLOCK_BITS
    served = run(scenario(awgn(-10))).summary
    assert served["failed_blocks"] == 0
    assert served["channel_uses"] < 1.7 * shannon_uses(0.1)
    dropped = run(scenario(awgn(-10), scheme={"most_uses_per_bit": 7})).summary
    assert dropped["failed_blocks"] == 1
    assert dropped["channel_uses"] == np.ceil(BLOCK_BITS / 0.9 / 2)


def test_a_limit_that_cannot_take_effect_is_refused(run):
    with pytest.raises(airfed.InputError, match=r"most_uses_per_bit: 5 limits nothing.*give repeats"):
        run({"scheme": STATED | {"most_uses_per_bit": 5}})


def test_what_is_not_stated_is_chosen(run):
    keys = {"channel": awgn(20, gains_db=[0, -7, -18]), "devices": 3, "record": ["server"]}
    fixed_rate = run(scenario(**keys, scheme={"code_rate": 0.5}))
    assert plans_of(fixed_rate)[0] == {"modulation": [3, 2, 0], "symbols": [256, 342, 1024]}
    fixed_modulation = run(scenario(**keys, scheme={"modulation": "16qam"}))
    first_plan = plans_of(fixed_modulation)[0]
    assert first_plan.keys() == {"symbols"}
    assert np.ceil(BLOCK_BITS / 0.9 / 4) == first_plan["symbols"][0] < first_plan["symbols"][1]
    assert first_plan["symbols"][2] > shannon_uses(10**0.2)
    assert fixed_rate.summary["failed_blocks"] == fixed_modulation.summary["failed_blocks"] == 0


def test_the_rate_follows_the_power_and_the_antennas(run):
    def first_symbols(snr_db, **keys):
        return plans_of(run(scenario(awgn(snr_db), record=["server"], **keys)))[0]["symbols"]

    assert first_symbols(10, power=2, antennas=5) == first_symbols(20) != first_symbols(10)


def test_values_that_never_change_are_sent_at_the_nominal_power(run, tmp_path):
    keys = {"rounds": 40, "power": 2, "task": vectors(tmp_path, np.ones((1, 1))), "scheme": "digital"}
    metrics = run(keys | {"channel": awgn(40)}).metrics
    assert metrics["channel_uses"].max() == 6
    assert_mean(metrics["energy"] / metrics["channel_uses"], 2)


@pytest.mark.parametrize(("bits_per_symbol", "snr_db"), [(2, -5), (4, 8), (6, 3), (8, 21)])
def test_mutual_information_is_that_of_sionnas_soft_bits(bits_per_symbol, snr_db):
    mapping = sionna().mapping
    random = torch.Generator().manual_seed(0)
    noise = 10 ** (-snr_db / 10)
    bits = torch.randint(2, (4000, bits_per_symbol), generator=random).float()
    heard = mapping.Mapper("qam", bits_per_symbol)(bits)
    heard += noise**0.5 * torch.randn(heard.shape, dtype=torch.complex64, generator=random)
    llrs = mapping.Demapper("app", "qam", bits_per_symbol)(heard, torch.tensor(noise))
    carried = (1 + torch.nn.functional.logsigmoid(llrs * (2 * bits - 1)) / np.log(2)).sum(1)
    assert_mean(carried, qam.information(np.array([1 / noise]))[bits_per_symbol // 2 - 1])


@pytest.mark.slow
@pytest.mark.parametrize(("snr_db", "block_bits"), [(1, 1024), (14, 1024), (8, 152)])
def test_a_first_attempt_is_just_long_enough(run, snr_db, block_bits):
    keys = scenario(awgn(snr_db), blocks=60 * block_bits // BLOCK_BITS, scheme={"block_bits": block_bits})
    result = run(keys | {"record": ["server"]})
    blocks = result.summary["blocks"]
    assert result.summary["failed_blocks"] == 0
    assert result.summary["repeated_blocks"] < blocks * 0.03 + 4 * np.sqrt(blocks * 0.03)
    plan = plans_of(result)[0]
    (modulation,), (symbols,) = plan["modulation"], plan["symbols"]
    code_rate = block_bits / (symbols * (2 * modulation + 2))
    speedup = 1 + 5 / np.sqrt(block_bits)  # The shorter the blocks, the more gradually they begin to fail.
    faster = {"modulation": ("qpsk", "16qam", "64qam", "256qam")[modulation], "code_rate": code_rate * speedup}
    assert run(keys | {"scheme": keys["scheme"] | faster}).summary["failed_blocks"] > blocks / 3


@pytest.mark.slow
@pytest.mark.parametrize("snr_db", [0, 10, 20])
@pytest.mark.parametrize("kind", ["awgn", "rayleigh"])
def test_it_loses_nothing_within_two_fifths_of_shannons_bound(run, kind, snr_db):
    result = run(scenario({"kind": kind, "snr_db": snr_db}, devices=2, blocks=2, rounds=3))
    gains = np.random.default_rng(0).exponential(size=10**5) if kind == "rayleigh" else 1
    assert result.summary["failed_blocks"] == 0
    assert 1 < uses_per_block(result) / shannon_uses(gains * 10 ** (snr_db / 10)) < 1.4


@pytest.mark.slow
@pytest.mark.parametrize("csi", ["oracle", "estimated"])
@pytest.mark.parametrize("channel", [FLAT, {"kind": "tdl"}], ids=["flat", "tdl"])
def test_in_block_fading_a_fixed_setting_that_takes_as_long_loses_blocks(run, channel, csi):
    keys = {"channel": channel | {"snr_db": 20}, "devices": 6, "rounds": 6, "csi": csi}
    adaptive = run(scenario(**keys))
    code_rate = BLOCK_BITS / 6 / uses_per_block(adaptive)
    fixed = run(scenario(**keys, scheme={"modulation": "64qam", "code_rate": float(code_rate)}))
    assert adaptive.summary["failed_blocks"] == 0 < fixed.summary["failed_blocks"]


@pytest.mark.slow
@pytest.mark.parametrize("csi", ["oracle", "estimated"])
def test_an_amplifier_lowers_the_rate_of_the_repeat_and_of_later_rounds(run, csi):
    keys = scenario(awgn(35), blocks=3, rounds=4, csi=csi, record=["server"], impairments={"amplifier_backoff_db": -3})
    result = run(keys)
    plans = plans_of(result)
    assert result.summary["failed_blocks"] == 0
    assert plans[0] == {"modulation": [3], "symbols": [143]}
    assert plans[1]["modulation"][0] < 3
    last_first_plan = [plan for plan in plans if "failed" not in plan][-1]
    assert last_first_plan["symbols"][0] > 2 * 143
    assert result.metrics["repeated_blocks"][-1] < 3 <= result.metrics["repeated_blocks"][0]


@pytest.mark.slow
def test_a_fade_that_stays_is_learned(run):
    channel = FLAT | {"time_correlation": 1, "snr_db": 15}
    repeated = run(scenario(channel, devices=8, rounds=4)).metrics["repeated_blocks"]
    assert repeated[0] >= 3  # The first rate is that of the median fade.
    assert repeated[2:].sum() <= 2
