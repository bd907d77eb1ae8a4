// A burst as another radio hears it:
//
//   y(t) = g_tx g_rx exp(j2π (f_tx - f_rx) t) Σ_k h[k] x((t - start) / period_tx - k)
//
// where t is true time, h is the link's paths through both radios' filters, and x is interpolated between its samples.
#pragma once
#include <array>
#include <vector>

#include "air.hpp"
#include "front_end.hpp"

namespace bench {

constexpr int LONGEST_ECHO = 6;
// The two filters spread each path by two samples to either side.
constexpr int SPREAD = 2, TAPS = LONGEST_ECHO + 1 + 2 * SPREAD;
using Taps = std::array<Sample, TAPS>;

// A direct path and two or three weaker echoes, at whole samples. The draw is the same from either end.
inline Taps paths(const Antenna &one, const Antenna &other) {
    Random random(std::to_string(one.key + other.key));
    Taps taps{};
    taps[SPREAD] = random.phasor();
    if (!one.multipath || !other.multipath) return taps;
    for (size_t echoes = 2 + random.below(2); echoes > 0;) {
        size_t delay = 1 + random.below(LONGEST_ECHO);
        if (taps[SPREAD + delay] != Sample(0)) continue;
        taps[SPREAD + delay] = random.phasor(amplitude(random.between(-8, -4) - 1.5 * delay));
        echoes--;
    }
    float power = 0;
    for (Sample tap : taps) power += std::norm(tap);
    const float scale = amplitude(random.between(-1.5, 1.5)) / std::sqrt(power);
    for (Sample &tap : taps) tap *= scale;
    return taps;
}

inline Taps filtered(const Taps &taps, float rollOff) {
    Taps result{};
    for (int k = 0; k < TAPS; k++) {
        result[k] = taps[k] * (1 - 2 * rollOff);
        if (k > 0) result[k] += taps[k - 1] * rollOff;
        if (k + 1 < TAPS) result[k] += taps[k + 1] * rollOff;
    }
    return result;
}

// Real and imaginary parts apart, which lets the compiler use vector instructions.
struct Planes {
    std::vector<float> real, imag;
    void zero(size_t count) {
        real.assign(count, 0);
        imag.assign(count, 0);
    }
};

// A Kaiser-windowed sinc. Its error is below -55 dB up to 0.44 cycles per sample.
class Interpolator {
public:
    static constexpr int WIDTH = 32;

    Interpolator() {
        const double beta = 6, half = WIDTH / 2;
        for (int phase = 0; phase <= PHASES; phase++) {
            for (int k = 0; k < WIDTH; k++) {
                double x = k - (half - 1) - double(phase) / PHASES;
                double window = besselI0(beta * std::sqrt(1 - x * x / (half * half))) / besselI0(beta);
                weights[phase][k] = x == 0 ? 1 : window * std::sin(M_PI * x) / (M_PI * x);
            }
        }
    }

    // The position must be at least WIDTH / 2 from either end.
    Sample at(const Planes &signal, double position) const {
        const int whole = int(position), first = whole - (WIDTH / 2 - 1);
        const float *weight = weights[int((position - whole) * PHASES + 0.5)];
        // Eight running sums to a part, added up at the end, fit one vector register.
        float real[8] = {}, imag[8] = {};
#pragma GCC unroll 4
        for (int k = 0; k < WIDTH; k += 8) {
#pragma omp simd
            for (int lane = 0; lane < 8; lane++) {
                real[lane] += weight[k + lane] * signal.real[first + k + lane];
                imag[lane] += weight[k + lane] * signal.imag[first + k + lane];
            }
        }
        return {total(real), total(imag)};
    }

private:
    static float total(const float *x) { return ((x[0] + x[4]) + (x[2] + x[6])) + ((x[1] + x[5]) + (x[3] + x[7])); }
    static double besselI0(double x) {
        double sum = 1, term = 1;
        for (int k = 1; k < 20; k++) {
            term *= x * x / (4 * k * k);
            sum += term;
        }
        return sum;
    }

    static constexpr int PHASES = 1024;
    alignas(32) float weights[PHASES + 1][WIDTH];
};

class Propagation {
public:
    // Add what the other radios sent to samples of which the first was at the antenna at the true time `from`.
    void add(const Air &air, const Antenna &receiver, double from, Sample *samples, size_t count) {
        const double margin = REACH * receiver.period;
        air.others([&](const Log &log) {
            log.during(from - margin, from + count * receiver.period + margin, [&](const Burst &burst) {
                addBurst(log, burst, receiver, from, samples, count);
            });
        });
    }

private:
    // How far beyond its ends a burst is heard, and how much is worked on at once, in samples.
    static constexpr int REACH = Interpolator::WIDTH / 2 + TAPS, BLOCK = 1024;

    void addBurst(const Log &log, const Burst &burst, const Antenna &receiver, double from, Sample *samples,
                  size_t count) {
        const Antenna &sender = burst.antenna;
        const double offsetHz = sender.carrier - receiver.carrier;
        if (std::abs(offsetHz) * receiver.period > 0.5) return;
        Taps taps = filtered(filtered(paths(sender, receiver), sender.rollOff), receiver.rollOff);
        for (Sample &tap : taps) tap *= sender.gain * receiver.gain / FULL_SCALE;

        // Received sample n lies at the position origin + n * step among the burst's samples.
        const double origin = (from - burst.start) / sender.period, step = receiver.period / sender.period;
        const long begin = std::clamp<double>(std::ceil((-REACH - origin) / step), 0, count);
        const long end = std::clamp<double>(std::ceil((burst.count + REACH - origin) / step), 0, count);
        const Sample turn(std::polar(1.0, TAU * offsetHz * receiver.period));
        for (long n = begin; n < end; n += BLOCK) {
            const int length = std::min<long>(BLOCK, end - n);
            const double position = origin + n * step;
            const int64_t first = int64_t(std::floor(position)) - Interpolator::WIDTH / 2;
            convolve(log, burst, taps, first, size_t(length * step) + Interpolator::WIDTH + 2);
            Sample carrier(std::polar(1.0, TAU * std::fmod(offsetHz * (from + n * receiver.period), 1)));
            for (int k = 0; k < length; k++) {
                samples[n + k] += carrier * interpolator.at(echoed, position - first + k * step);
                carrier *= turn;
            }
        }
    }

    // Fill `echoed` with the burst through the taps, from its sample `first` on.
    void convolve(const Log &log, const Burst &burst, const Taps &taps, int64_t first, size_t count) {
        load(log, burst, first - (TAPS - 1 - SPREAD), count + TAPS - 1);
        echoed.zero(count);
        float *outReal = echoed.real.data(), *outImag = echoed.imag.data();
        for (int k = 0; k < TAPS; k++) {
            if (taps[k] == Sample(0)) continue;
            const float real = taps[k].real(), imag = taps[k].imag();
            const float *inReal = &sent.real[TAPS - 1 - k], *inImag = &sent.imag[TAPS - 1 - k];
#pragma omp simd
            for (size_t n = 0; n < count; n++) {
                outReal[n] += real * inReal[n] - imag * inImag[n];
                outImag[n] += real * inImag[n] + imag * inReal[n];
            }
        }
    }

    // Fill `sent` with the burst's samples, and zeros beyond its ends and where the log has been written over.
    void load(const Log &log, const Burst &burst, int64_t first, size_t count) {
        sent.zero(count);
        const int64_t oldest = int64_t(log.wordsSent - burst.first) - int64_t(Log::WORDS);
        const int64_t end = std::min<int64_t>(first + count, burst.count);
        for (int64_t index = std::max({first, oldest, int64_t(0)}); index < end; index++) {
            const Word word = log.words[(burst.first + index) % Log::WORDS];
            sent.real[index - first] = word.real;
            sent.imag[index - first] = word.imag;
        }
    }

    Interpolator interpolator;
    Planes sent, echoed;
};

}  // namespace bench
