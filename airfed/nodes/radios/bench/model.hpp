// The figures and names in which one model of radio differs from another.
#pragma once
#include <SoapySDR/Constants.h>

#include <SoapySDR/Types.hpp>
#include <algorithm>
#include <array>

#include "front_end.hpp"
#include "receive_queue.hpp"

namespace bench {

using Names = std::vector<std::string>;
using SoapySDR::Range;
using SoapySDR::RangeList;
constexpr int RX = SOAPY_SDR_RX, TX = SOAPY_SDR_TX;

inline bool contains(const Names &names, const std::string &name) {
    return std::find(names.begin(), names.end(), name) != names.end();
}
inline bool contains(const Range &range, double value) { return value >= range.minimum() && value <= range.maximum(); }

inline double coerce(double value, const Range &range) {
    if (range.step() > 0) value = std::round(value / range.step()) * range.step();
    return std::clamp(value, range.minimum(), range.maximum());
}

// Samples in the transmit and receive filters together. The figures are srsRAN_4G's, from get_dev_cal_tx_adv_sec in
// radio.cc: one for each LTE rate, and a straight line for other rates. The bench adds a fraction of a sample.
struct Latency {
    std::array<double, 6> atLteRates;
    double samples, seconds;

    double at(double rate) const {
        const double fraction = 0.37, rates[] = {1.92e6, 3.84e6, 5.76e6, 11.52e6, 15.36e6, 23.04e6};
        for (size_t index = 0; index < atLteRates.size(); index++)
            if (std::abs(rate - rates[index]) < 500) return atLteRates[index] + fraction;
        return samples + std::floor(seconds * rate) + fraction;
    }
};

struct Model {
    // One for transmitting and one for receiving.
    struct Side {
        Range gain;
        RangeList bandwidth;
        Names antennas;  // The first is selected at the start.
        size_t buffer;   // Samples.
    };

    std::string driverKey, hardwareKey;
    Side side[2];
    Range frequency, rate;
    double initialRate;
    Names clockSources, timeSources, sensors, channelSensors;
    Latency latency;
    size_t packet;  // Samples.
    double dropEvery = 0;
    Overdrive overdrive = Overdrive::saturates;
    ReceiveQueue::WhenFull whenFull = ReceiveQueue::WhenFull::dropsNewest;
};

}  // namespace bench
