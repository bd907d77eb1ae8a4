// The analogue front end and its converters.
//
// With a transmit gain of 40 dB and a receive gain of 30 dB, a link has a gain of -13 dB and the noise is at -53 dBFS.
// So a signal at -15 dBFS arrives at -28 dBFS, with an SNR of 25 dB, at any sample rate.
#pragma once
#include <vector>

#include "air.hpp"

namespace bench {

inline double amplitude(double decibels) { return std::pow(10, decibels / 20); }
inline double transmitAmplitude(double gainDb) { return amplitude(gainDb - 40 - 13); }
inline double receiveAmplitude(double gainDb) { return amplitude(gainDb - 30); }

constexpr double NOISE_DBFS = -53, CARRIER_LEAK_DBFS = -50, DC_OFFSET_DBFS = -50;
constexpr double TUNING_SECONDS = 0.02, REFERENCE_LOCK_SECONDS = 0.05;
constexpr float FULL_SCALE = 2048;

// A filter has the taps (r, 1 - 2r, r), so its gain at f cycles per sample is 1 - 4r sin²(πf). A bandwidth equal to
// the rate loses 0.5 dB at the band's edge. One that was never set loses 8 dB: the drivers' defaults differ, and a
// client should rely on none of them.
inline float rollOff(std::optional<double> bandwidth, double rate) {
    if (!bandwidth) return 0.15;
    return std::min(0.25, 0.014 * std::pow(rate / *bandwidth, 4));
}

inline float saturate(float value) { return std::min(std::max(value, -FULL_SCALE), FULL_SCALE - 1); }

enum class Overdrive { saturates, wraps };

inline int16_t toConverter(float value, Overdrive overdrive) {
    float steps = std::nearbyint(value * FULL_SCALE);
    if (!std::isfinite(steps)) return 0;
    if (overdrive == Overdrive::saturates || std::abs(steps) < FULL_SCALE) return int16_t(saturate(steps));
    return int16_t(steps - 2 * FULL_SCALE * std::floor((steps + FULL_SCALE) / (2 * FULL_SCALE)));
}

inline void digitise(Sample *samples, size_t count) {
    float *parts = reinterpret_cast<float *>(samples);
#pragma omp simd
    for (size_t n = 0; n < 2 * count; n++) parts[n] = saturate(std::nearbyint(parts[n] * FULL_SCALE)) / FULL_SCALE;
}

class Noise {
public:
    explicit Noise(const std::string &name) : random(name), table(LENGTH + STRETCH) {
        Sample mean = 0;
        for (Sample &sample : table) {
            sample = random.gaussian();
            mean += sample / float(table.size());
        }
        for (Sample &sample : table) sample -= mean;
    }

    // Each stretch is the sum of two from the table, so that in practice none comes twice.
    void fill(Sample *samples, size_t count, float level, Sample offset) {
        const float scale = level / std::sqrt(2.0f);
        for (size_t done = 0; done < count; done += STRETCH) {
            const float *first = anywhere(), *second = anywhere();
            float *parts = reinterpret_cast<float *>(samples + done);
            const size_t length = std::min(STRETCH, count - done);
            const float real = offset.real(), imag = offset.imag();
#pragma omp simd
            for (size_t n = 0; n < length; n++) {
                parts[2 * n] = (first[2 * n] + second[2 * n]) * scale + real;
                parts[2 * n + 1] = (first[2 * n + 1] + second[2 * n + 1]) * scale + imag;
            }
        }
    }

private:
    static constexpr size_t LENGTH = 1 << 16, STRETCH = 256;
    const float *anywhere() { return reinterpret_cast<const float *>(&table[random.below(LENGTH)]); }

    Random random;
    std::vector<Sample> table;
};

}  // namespace bench
