import pytest
from support import error_db, gaussian

from airfed.phy.ofdm import Ofdm
from airfed.phy.sionna_import import sionna


@pytest.mark.parametrize(("size", "used", "prefix"), [(256, 192, 64), (64, 52, 16), (32, 31, 0)])
def test_modulator_equals_sionnas(size, used, prefix):
    library, symbols = sionna().ofdm, gaussian(3, used)
    guards = size // 2 - (used + 1) // 2, size // 2 - 1 - used // 2
    grid = library.ResourceGrid(3, size, 30e3, cyclic_prefix_length=prefix, num_guard_carriers=guards, dc_null=True)
    theirs = library.OFDMModulator(prefix)(library.ResourceGridMapper(grid)(symbols.view(1, 1, 1, -1))).flatten()
    ofdm = Ofdm(fft_size=size, subcarriers=used, cyclic_prefix=prefix)
    assert error_db(ofdm.modulate(symbols), theirs) < -120
    assert error_db(ofdm.demodulate(theirs), symbols) < -120
