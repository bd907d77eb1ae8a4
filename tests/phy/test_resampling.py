import numpy as np
import pytest
import torch
from support import error_db

from airfed.phy.resampling import resample
from airfed.phy.stream import reader


@pytest.mark.parametrize(
    ("delay", "slip"),
    [(0.5, 0), (-7.25, 0), (3, 1e-12), (2 - 1e-9, 0), (0.3, 2e-5), (40.9, -4e-5), (0, 2e-3), (5, -0.03)],
)
def test_tones_over_four_fifths_of_the_band_come_where_they_should(delay, slip):
    frequencies = np.linspace(-0.4, 0.4, 9)

    def tones(times):
        return np.exp(2j * np.pi * np.outer(times, frequencies)).sum(1)

    samples = torch.from_numpy(tones(np.arange(-100, 73_000))).to(torch.complex64)
    heard = torch.cat(list(resample(reader(samples.split(9999), start=-100), delay, slip, 70_001)))
    assert error_db(heard, tones((1 - slip) * np.arange(70_001) - delay)) < -60
