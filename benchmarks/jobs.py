"""The sizes and scenario keys that several benchmarks share."""

import torch

# The default OFDM numerology
FFT_SIZE = 256
PREFIX = 64
SYMBOL_LENGTH = FFT_SIZE + PREFIX
SUBCARRIERS = 192

TDL = {"channel": {"kind": "tdl", "profile": "C", "delay_spread": 300e-9, "speed": 3}}


def vectors(devices, length, rounds):
    return {"devices": devices, "rounds": rounds, "task": {"kind": "vectors", "length": length}}


def noise(*shape):
    return torch.randn(*shape, dtype=torch.complex64)
