// The USRP X310 on Ethernet, with two UBX-160 daughterboards and a GPS-disciplined oscillator.
#pragma once
#include "usrp.hpp"

namespace bench {

class X310 : public Usrp {
public:
    // x300_defaults.hpp: the master clock is at 200 MHz, which no LTE rate divides, unless the arguments lower it.
    X310(const Kwargs &args) : Usrp(describe(), args) {
        tickRate = parse("master_clock_rate", lookUp(args, "master_clock_rate", "200e6"), 184.32e6, 200e6);
        // db_ubx.cpp: the bandwidth is fixed, so there is none to forget.
        for (Side &side : sides)
            for (Channel &channel : side.channels) channel.bandwidth = BANDWIDTH;
    }

    // radio_control_impl.cpp, set_rx_agc: it throws, even to switch the AGC off.
    void setGainMode(int direction, size_t, bool) override {
        if (direction == RX) throw std::runtime_error("this radio has no automatic gain control to set");
    }

    // x300_mb_controller.cpp, set_clock_source: it waits for the lock, and throws if there is none. The real wait for a
    // missing reference is 30 s.
    void setClockSource(const std::string &source) override {
        Usrp::setClockSource(source);
        if (source == "internal") return;
        sleepFor(REFERENCE_LOCK_SECONDS);
        if (settings.unlocked) throw std::runtime_error("the reference clock failed to lock to " + source);
    }

private:
    static constexpr double BANDWIDTH = 160e6;

    // The names are from x300_mb_controller.cpp and db_ubx.cpp. A UBX's gains end at 31.5 dB; they go further here, so
    // that one pair of gains suits every radio on the bench.
    static Model describe() {
        Model model;
        model.driverKey = "x300";
        model.hardwareKey = "X310";
        model.packet = 1996;
        model.side[RX] = {{0, 60, 0.5}, {{BANDWIDTH, BANDWIDTH}}, {"RX2", "TX/RX", "CAL"}, 1 << 19};
        model.side[TX] = {{0, 60, 0.5}, {{BANDWIDTH, BANDWIDTH}}, {"TX/RX", "CAL"}, 1 << 16};
        model.frequency = {10e6, 6e9};
        model.rate = {200e6 / 1024, 200e6};
        model.initialRate = 1e6;
        model.clockSources = {"internal", "external", "gpsdo"};
        model.timeSources = {"internal", "external", "gpsdo"};
        model.sensors = {"ref_locked"};
        model.channelSensors = {"lo_locked"};
        model.latency = {{45, 45, 45, 45, 45, 45}, 45, 0};
        model.dropEvery = 5;
        return model;
    }

    std::string deviceSensor() const override { return text(clockSource == "internal" || referenceLocked()); }
    double defaultBandwidth() const override { return BANDWIDTH; }
    double applyRate(int, double rate) override { return nearestRate(rate); }
};

}  // namespace bench
