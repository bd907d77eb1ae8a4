// Random numbers that follow from a name, and so are the same in every process.
#pragma once
#include <cmath>
#include <complex>
#include <cstdint>
#include <string>

namespace bench {

constexpr double TAU = 2 * M_PI;
using Sample = std::complex<float>;

class Random {
public:
    // The state is the name's FNV-1a hash.
    explicit Random(const std::string &name) {
        for (unsigned char letter : name) state = (state ^ letter) * 0x100000001b3;
    }

    // SplitMix64.
    uint64_t bits() {
        uint64_t mixed = state += 0x9e3779b97f4a7c15;
        mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9;
        mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111eb;
        return mixed ^ (mixed >> 31);
    }
    size_t below(size_t limit) { return bits() % limit; }
    double between(double low, double high) { return low + (high - low) * (bits() >> 11) * 0x1p-53; }
    Sample phasor(double magnitude = 1) { return Sample(std::polar(magnitude, between(0, TAU))); }
    // Circular, with unit power.
    Sample gaussian() { return phasor(std::sqrt(-std::log(1 - between(0, 1)))); }

private:
    uint64_t state = 0xcbf29ce484222325;
};

}  // namespace bench
