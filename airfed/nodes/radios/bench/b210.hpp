// The USRP B210, with a GPS-disciplined oscillator fitted.
#pragma once
#include "usrp.hpp"

namespace bench {

class B210 : public Usrp {
public:
    // b200_impl.cpp, the constructor: the tick rate follows the sample rate, from 16 MHz, unless the arguments fix it.
    B210(const Kwargs &args) : Usrp(describe(args), args), automaticTickRate(!args.count("master_clock_rate")) {
        tickRate = parse("master_clock_rate", lookUp(args, "master_clock_rate", "16e6"), 220e3, FASTEST_TICK_RATE);
    }

    // b200_impl.cpp, b200_find: a search claims each unit for a moment and passes over those that another has claimed.
    static void search() {
        AirFile units("b200-search");
        if (!units.tryLock()) throw std::runtime_error("no devices found: another process is searching for B2xx units");
        sleepFor(0.05);
    }

    // ad936x_manager.cpp has the property that SoapyUHDDevice.cpp, hasGainMode looks for. There is no getGainMode.
    bool hasGainMode(int direction, size_t) const override { return direction == RX; }
    void setGainMode(int direction, size_t channel, bool automatic) override {
        Lock lock(mutex);
        if (direction == RX) sides[RX].channels.at(channel).agc = automatic;
    }

private:
    static constexpr double FASTEST_TICK_RATE = 61.44e6;

    // The ranges are from ad9361_ctrl.hpp and ad9361_device.cpp, and the names and frame size from b200_impl.cpp.
    static Model describe(const Kwargs &args) {
        Model model;
        model.driverKey = "b200";
        model.hardwareKey = "B210";
        model.packet = 2040;
        auto frames = [&](const char *key) { return size_t(parse(key, lookUp(args, key, "16"), 2, 1e6)); };
        model.side[RX] = {{0, 76, 1}, {{200e3, 56e6}}, {"RX2", "TX/RX"}, frames("num_recv_frames") * model.packet};
        model.side[TX] = {{0, 89.75, 0.25}, {{200e3, 56e6}}, {"TX/RX"}, frames("num_send_frames") * model.packet};
        model.frequency = {50e6, 6e9};
        model.rate = {31.25e3, FASTEST_TICK_RATE};
        model.initialRate = 16e6 / 128;
        model.clockSources = {"internal", "external", "gpsdo"};
        model.timeSources = {"none", "internal", "external", "gpsdo"};
        model.sensors = {"ref_locked"};
        model.channelSensors = {"lo_locked"};
        model.latency = {{57, 60, 92, 120, 80, 160}, 98, 4e-6};
        return model;
    }

    std::string deviceSensor() const override { return text(referenceLocked()); }
    // ad9361_device.cpp, set_clock_rate.
    double defaultBandwidth() const override { return std::min(tickRate, 56e6); }

    // b200_io_impl.cpp, coerce_rx_samp_rate.
    double applyRate(int, double rate) override {
        if (automaticTickRate) chooseTickRate(rate, std::max({size_t(1), streams[RX].size(), streams[TX].size()}));
        requestedRate = rate;
        return nearestRate(rate);
    }

    void prepareStream(int direction, size_t channels, const Kwargs &args) override {
        // b200_impl.cpp, update_enables.
        if (channels + otherChannels(direction) == 3)
            throw std::runtime_error("a B210 cannot stream two channels one way and one the other");
        // b200_io_impl.cpp, get_rx_stream and get_tx_stream: the tick rate is chosen again for the stream's channels.
        if (automaticTickRate && requestedRate) chooseTickRate(*requestedRate, channels);
        // b200_impl.cpp, enforce_tick_rate_limits.
        if (tickRate > FASTEST_TICK_RATE / channels)
            throw std::runtime_error("the master clock rate is too high for two channels");
        Usrp::prepareStream(direction, channels, args);
    }

    // ad936x_manager.cpp, get_auto_tick_rate: the rate times the largest power of two that fits, but never times two.
    void chooseTickRate(double rate, size_t channels) {
        const double limit = FASTEST_TICK_RATE / channels;
        if (!(rate > 0 && rate <= limit)) throw std::runtime_error("the sample rate exceeds the fastest tick rate");
        const double multiple = std::exp2(std::floor(std::log2(limit / rate)));
        const double chosen = multiple == 2 ? rate : rate * multiple;
        // b200_impl.cpp, sync_times: the count of ticks is kept, and is now read at the new rate.
        if (chosen != tickRate) clock.set(clock.now() * tickRate / chosen);
        tickRate = chosen;
    }

    const bool automaticTickRate;
    std::optional<double> requestedRate;
};

}  // namespace bench
