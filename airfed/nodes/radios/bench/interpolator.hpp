// A signal between its samples, at the pace of another clock.
#pragma once
#include <vector>

#include "random.hpp"

namespace bench {

// Neighbouring floats, which the compiler works on with one instruction.
constexpr int LANES = 8;
typedef float Lanes __attribute__((vector_size(LANES * sizeof(float)), aligned(sizeof(float))));
inline Lanes &lanes(float &first) { return reinterpret_cast<Lanes &>(first); }
inline const Lanes &lanes(const float &first) { return reinterpret_cast<const Lanes &>(first); }

// Samples with their real and imaginary parts apart, as vector instructions want them.
struct Planes {
    std::vector<float> real, imag;
    void zero(size_t count) {
        real.assign(count, 0);
        imag.assign(count, 0);
    }
};

constexpr int GROUP = 32;
struct Group {
    float real[GROUP], imag[GROUP];
    void set(int index, Sample value) {
        real[index] = value.real();
        imag[index] = value.imag();
    }
};

// A Kaiser-windowed sinc. Its error is below -50 dB up to 0.42 cycles per sample.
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

    // The signal at position + n * step, all of which must be at least WIDTH / 2 from its ends.
    Group resample(const Planes &signal, double position, double step) const {
        // Clocks within 100 ppm slip by so little in a group that the weights of its middle serve all of it.
        if (std::abs(step - 1) <= 100e-6) return shifted(signal, position + (step - 1) * (GROUP - 1) / 2);
        Group group;
        for (int n = 0; n < GROUP; n++) group.set(n, at(signal, position + n * step));
        return group;
    }

private:
    static constexpr int PHASES = 1024;

    static int firstSample(double position) { return int(position) - (WIDTH / 2 - 1); }
    const float *weightsAt(double position) const { return weights[int((position - int(position)) * PHASES + 0.5)]; }

    Sample at(const Planes &signal, double position) const {
        const float *weight = weightsAt(position);
        const int first = firstSample(position);
        float real = 0, imag = 0;
#pragma omp simd reduction(+ : real, imag)
        for (int k = 0; k < WIDTH; k++) {
            real += weight[k] * signal.real[first + k];
            imag += weight[k] * signal.imag[first + k];
        }
        return {real, imag};
    }

    Group shifted(const Planes &signal, double position) const {
        Group group;
        correlate(&signal.real[firstSample(position)], weightsAt(position), group.real);
        correlate(&signal.imag[firstSample(position)], weightsAt(position), group.imag);
        return group;
    }

    static void correlate(const float *signal, const float *weight, float *result) {
        Lanes sums[GROUP / LANES] = {};
        for (int k = 0; k < WIDTH; k++) {
#pragma GCC unroll 4
            for (int n = 0; n < GROUP / LANES; n++) sums[n] += weight[k] * lanes(signal[k + n * LANES]);
        }
#pragma GCC unroll 4
        for (int n = 0; n < GROUP / LANES; n++) lanes(result[n * LANES]) = sums[n];
    }

    static double besselI0(double x) {
        double sum = 1, term = 1;
        for (int k = 1; k < 20; k++) {
            term *= x * x / (4 * k * k);
            sum += term;
        }
        return sum;
    }

    float weights[PHASES + 1][WIDTH];
};

}  // namespace bench
