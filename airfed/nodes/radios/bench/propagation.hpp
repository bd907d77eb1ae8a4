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
#include "interpolator.hpp"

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
        // The carrier's rotation within a group of samples, and from one group to the next.
        Group ramp;
        for (int k = 0; k < GROUP; k++) ramp.set(k, Sample(std::polar(1.0, TAU * offsetHz * receiver.period * k)));
        const Sample turn(std::polar(1.0, TAU * offsetHz * receiver.period * GROUP));
        for (long n = begin; n < end; n += BLOCK) {
            const int length = std::min<long>(BLOCK, end - n);
            const double position = origin + n * step;
            const int64_t first = int64_t(std::floor(position)) - Interpolator::WIDTH / 2;
            convolve(log, burst, taps, first, size_t((length + GROUP) * step) + Interpolator::WIDTH + 2);
            Sample carrier(std::polar(1.0, TAU * std::fmod(offsetHz * (from + n * receiver.period), 1)));
            for (int k = 0; k < length; k += GROUP) {
                const Group heard = interpolator.resample(echoed, position - first + k * step, step);
                mix(heard, ramp, carrier, samples + n + k, std::min(GROUP, length - k));
                carrier *= turn;
            }
        }
    }

    static void mix(const Group &heard, const Group &ramp, Sample carrier, Sample *samples, int count) {
        float *parts = reinterpret_cast<float *>(samples);
        const float carrierReal = carrier.real(), carrierImag = carrier.imag();
#pragma omp simd
        for (int k = 0; k < count; k++) {
            const float real = ramp.real[k] * carrierReal - ramp.imag[k] * carrierImag;
            const float imag = ramp.real[k] * carrierImag + ramp.imag[k] * carrierReal;
            parts[2 * k] += heard.real[k] * real - heard.imag[k] * imag;
            parts[2 * k + 1] += heard.real[k] * imag + heard.imag[k] * real;
        }
    }

    // Fill `echoed` with the burst through the taps, from its sample `first` on.
    void convolve(const Log &log, const Burst &burst, const Taps &taps, int64_t first, size_t count) {
        load(log, burst, first - (TAPS - 1 - SPREAD), count + LANES + TAPS - 1);
        echoed.zero(count + LANES);
        for (size_t n = 0; n < count; n += LANES) {
            Lanes real = {}, imag = {};
#pragma GCC unroll 16
            for (int k = 0; k < TAPS; k++) {
                const size_t index = n + TAPS - 1 - k;
                real += taps[k].real() * lanes(sent.real[index]) - taps[k].imag() * lanes(sent.imag[index]);
                imag += taps[k].real() * lanes(sent.imag[index]) + taps[k].imag() * lanes(sent.real[index]);
            }
            lanes(echoed.real[n]) = real;
            lanes(echoed.imag[n]) = imag;
        }
    }

    // Fill `sent` with the burst's samples, and zeros beyond its ends and where the log has been written over.
    void load(const Log &log, const Burst &burst, int64_t first, size_t count) {
        sent.zero(count);
        const int64_t oldest = int64_t(log.wordsSent - burst.first) - int64_t(Log::WORDS);
        const int64_t end = std::min<int64_t>(first + count, burst.count);
        // The log is a ring, so the samples are in one run or two.
        for (int64_t index = std::max({first, oldest, int64_t(0)}); index < end;) {
            const size_t start = (burst.first + index) % Log::WORDS;
            const size_t run = std::min<size_t>(end - index, Log::WORDS - start);
            float *real = &sent.real[index - first], *imag = &sent.imag[index - first];
#pragma omp simd
            for (size_t n = 0; n < run; n++) {
                real[n] = log.words[start + n].real;
                imag[n] = log.words[start + n].imag;
            }
            index += run;
        }
    }

    Interpolator interpolator;
    Planes sent, echoed;
};

}  // namespace bench
