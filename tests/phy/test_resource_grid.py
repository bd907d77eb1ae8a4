import doctest

import torch
from hypothesis import given
from hypothesis import strategies as st
from support import error_db, gaussian, payload

from airfed.orchestrator import loading
from airfed.phy import interleaver
from airfed.phy.resource_grid import ResourceGrid, ResourceMapper
from airfed.phy.stream import reader


@given(st.integers(1, 900), st.integers(1, 4), st.integers(1, 40), st.sampled_from(["none", "sum", "each"]))
def test_any_grid_comes_back_from_its_frame(elements, slots, subcarriers, csi):
    scenario = loading.load({"devices": 2, "csi": "estimated", "ofdm": {"fft_size": 64, "subcarriers": subcarriers}})
    frame, sent = payload(scenario, elements, slots, csi=csi), gaussian(slots, elements)
    frame.chunk_symbols = 7
    samples = torch.cat(list(ResourceMapper(frame).modulate(sent, 1)))
    grid = ResourceGrid(ResourceMapper(frame), 1)
    for block, symbols in frame.demodulate(reader([samples[None]])):
        grid.put_symbols(block, symbols)
    assert len(samples) == frame.length
    assert error_db(grid.elements()[0], sent) < -110


def test_frame_is_alike_for_devices_and_chips_and_new_each_round():
    scenario, grid = loading.load({}), gaussian(1, 500).repeat(2, 1)
    first, other, later = (
        torch.cat(list(ResourceMapper(payload(scenario, 500, 2, r)).modulate(grid, k)))
        for r, k in ((1, 0), (1, 5), (2, 0))
    )
    assert torch.equal(first, other)
    assert torch.equal(*first.chunk(2))
    assert error_db(later, first) > 0


def test_a_value_visits_all_subcarriers_and_a_large_layer_does_not_clip():
    scenario, grid = loading.load({}), torch.zeros(1, 3840, dtype=torch.complex64)
    grid[0, 0] = 1
    spectra = (
        scenario.ofdm.demodulate(next(ResourceMapper(payload(scenario, 3840, round_=r)).modulate(grid, 0)))
        for r in range(600)
    )
    assert len({int(symbols.abs().sum(0).argmax()) for symbols in spectra}) > 170
    grid[0, :1000] = 1
    power = next(ResourceMapper(payload(scenario, 3840)).modulate(grid, 0)).abs().square()
    assert power.max() / power.mean() < 16


def test_the_interleavers_example_holds():
    assert doctest.testmod(interleaver) == (0, 2)
