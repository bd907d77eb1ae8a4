import pytest
from support import command


def test_doctor_finds_the_offsets_that_the_emulator_was_given():
    settings = "devices=1", "channel=awgn", "impairments={timing_offset: [-300], cfo_ppm: [12]}"
    done = command("doctor", "rayleigh", "--set=channel.snr_db=20", *(f"--set={setting}" for setting in settings))
    assert "timing offset -300 samples" in done.stdout
    assert float(done.stdout.split("Hz (")[1].split()[0]) == pytest.approx(12, abs=0.05)
