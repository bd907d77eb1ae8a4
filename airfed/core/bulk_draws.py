"""Random draws that are several times faster than torch's. Importing this compiles them, or loads them from the cache.

Each draw follows from the seed and its place alone, and calls no library, so one vector instruction serves several.
"""

import math

import numpy as np
from numpy import float32, int32, uint64

from airfed.core.compiling import cached, compiled

BLOCK = 2048
"""So many values stay in the fastest cache."""
ROOT_HALF = float32(math.sqrt(0.5)).view(int32)
MANTISSA_BITS = 23
ARTANH = tuple(float32(1 / power) for power in (9, 7, 5, 3, 1))
SINE = tuple(float32((-1) ** (power // 2) / math.factorial(power)) for power in (9, 7, 5, 3, 1))
COSINE = tuple(float32((-1) ** (power // 2) / math.factorial(power)) for power in (8, 6, 4, 2, 0))
"""These are Taylor series from the highest power down. They reach single precision where they are used."""


@compiled
def _bits(seed: uint64, place: int) -> uint64:
    """SplitMix64 (Steele, Lea and Flood)."""
    bits = seed + uint64(place + 1) * uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> uint64(27))) * uint64(0x94D049BB133111EB)
    return bits ^ (bits >> uint64(31))


@compiled
def _series(coefficients: tuple[float32, ...], x: float32) -> float32:
    """In powers of x²."""
    a, b, c, d, e = coefficients
    square = x * x
    return (((a * square + b) * square + c) * square + d) * square + e


@compiled
def _log(x: float32) -> float32:
    """With x = m·2^e and m between √½ and √2, it is ``e·ln 2 + 2·artanh((m − 1)/(m + 1))``."""
    bits = float32(x).view(int32)
    exponent = int32(bits - ROOT_HALF) >> MANTISSA_BITS
    mantissa = int32(bits - (exponent << MANTISSA_BITS)).view(float32)
    ratio = (mantissa - float32(1)) / (mantissa + float32(1))
    return float32(int32(exponent)) * float32(math.log(2)) + float32(2) * ratio * _series(ARTANH, ratio)


@compiled
def _squared(real: float32, imaginary: float32) -> tuple[float32, float32]:
    return real * real - imaginary * imaginary, float32(2) * real * imaginary


@compiled
def _fill_pairs(first: np.ndarray, second: np.ndarray, seed: uint64, start: int, deviation: float32) -> None:
    """By Box and Muller's method. Three short loops keep the processor busier than one long one would."""
    for pair in range(len(first)):
        bits = _bits(seed, start + pair)
        first[pair] = (float32(int32(bits >> uint64(33))) + float32(0.5)) * float32(2**-31)
        second[pair] = float32(int32(bits)) * float32(math.pi / 4 * 2**-31)
    for pair in range(len(first)):
        first[pair] = float32(-2) * _log(first[pair])
    for pair in range(len(first)):
        radius = deviation * np.sqrt(first[pair])
        quarter_angle = second[pair]
        cosine, sine = _squared(_series(COSINE, quarter_angle), quarter_angle * _series(SINE, quarter_angle))
        cosine, sine = _squared(cosine, sine)
        first[pair] = radius * cosine
        second[pair] = radius * sine


@cached("void(float32[::1], uint64, float32)")
def fill_normal(values: np.ndarray, seed: uint64, deviation: float32) -> None:
    """Gaussian values about zero. They reach 6.6 deviations."""
    for start in range(0, len(values), BLOCK):
        block = values[start : start + BLOCK]
        pairs = np.empty((2, (len(block) + 1) // 2), float32)
        _fill_pairs(pairs[0], pairs[1], seed, start // 2, deviation)
        drawn = pairs.ravel()
        for place in range(len(block)):
            block[place] = drawn[place]


@cached("void(complex64[::1], uint64, complex64[::1])")
def fill_from(values: np.ndarray, seed: uint64, table: np.ndarray) -> None:
    """Each of the table's 256 entries is as likely as any other."""
    words = np.empty(len(values) // 8 + 1, uint64)
    for place in range(len(words)):
        words[place] = _bits(seed, place)
    choices = words.view(np.uint8)
    for place in range(len(values)):
        values[place] = table[choices[place]]
