import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import error_db, gaussian, payload

from airfed.orchestrator import loading
from airfed.phy.frame import Grid
from airfed.phy.ofdm import Ofdm
from airfed.phy.sionna_import import sionna
from airfed.phy.stream import reader


@pytest.mark.parametrize(("size", "used", "prefix"), [(256, 192, 64), (64, 52, 16), (32, 31, 0)])
def test_modulator_equals_sionnas(size, used, prefix):
    library, symbols = sionna().ofdm, gaussian(3, used)
    guards = size // 2 - (used + 1) // 2, size // 2 - 1 - used // 2
    grid = library.ResourceGrid(3, size, 30e3, cyclic_prefix_length=prefix, num_guard_carriers=guards, dc_null=True)
    theirs = library.OFDMModulator(prefix)(library.ResourceGridMapper(grid)(symbols.view(1, 1, 1, -1))).flatten()
    ofdm = Ofdm(fft_size=size, subcarriers=used, cyclic_prefix=prefix)
    assert error_db(ofdm.modulate(symbols), theirs) < -120
    assert error_db(ofdm.demodulate(theirs), symbols) < -120


@given(st.integers(1, 900), st.integers(1, 4), st.integers(1, 40), st.sampled_from(["none", "sum", "each"]))
def test_any_grid_comes_back_from_its_frame(elements, slots, subcarriers, csi):
    scenario = loading.load({"devices": 2, "csi": "estimated", "ofdm": {"fft_size": 64, "subcarriers": subcarriers}})
    frame, sent = payload(scenario, elements, slots, csi=csi), gaussian(slots, elements)
    frame.chunk_symbols = 7
    samples, grid = torch.cat(list(frame.modulate(sent, 1))), Grid(frame, 1)
    for block, symbols in frame.demodulate(reader([samples[None]])):
        grid.put(block, symbols, descramble=True)
    assert len(samples) == frame.length
    assert error_db(grid.elements()[0], sent) < -110


def test_frame_is_alike_for_devices_and_chips_and_new_each_round():
    scenario, grid = loading.load({}), gaussian(1, 500).repeat(2, 1)
    first, other, later = (
        torch.cat(list(payload(scenario, 500, 2, r).modulate(grid, k))) for r, k in ((1, 0), (1, 5), (2, 0))
    )
    assert torch.equal(first, other)
    assert torch.equal(*first.chunk(2))
    assert error_db(later, first) > 0


def test_a_value_visits_all_subcarriers_and_a_large_layer_does_not_clip():
    scenario, grid = loading.load({}), torch.zeros(1, 3840, dtype=torch.complex64)
    grid[0, 0] = 1
    spectra = (scenario.ofdm.demodulate(next(payload(scenario, 3840, round_=r).modulate(grid, 0))) for r in range(600))
    assert len({int(symbols.abs().sum(0).argmax()) for symbols in spectra}) > 170
    grid[0, :1000] = 1
    power = next(payload(scenario, 3840).modulate(grid, 0)).abs().square()
    assert power.max() / power.mean() < 16


@given(
    st.integers(-30, 30), st.integers(1, 20), st.lists(st.tuples(st.integers(0, 25), st.integers(1, 60)), max_size=8)
)
def test_reader_is_the_burst_with_silence_around_it(start, chunk, reads):
    burst = gaussian(50)
    read, padded, first = reader(burst.split(chunk), start), np.pad(burst, (100 + start, 400)), -40
    for step, count in reads:
        first += step
        np.testing.assert_array_equal(read(first, count), padded[100 + first : 100 + first + count])
