// The SoapySDR device that all models share: everything but its streams.
#pragma once
#include <SoapySDR/Device.hpp>

#include "clock.hpp"
#include "model.hpp"

namespace bench {

class Radio : public SoapySDR::Device {
public:
    Radio(const Model &model, const Kwargs &args)
        : model(model),
          settings(args),
          identity(model.hardwareKey + " " + unitName(args)),
          seed(identity + " " + std::to_string(settings.seed)),
          air(identity),
          clock(draw("epoch").between(1, 100) * 3600),
          crystal(1e-6 * settings.offsetPpm.value_or(draw("crystal").between(-settings.ppm, settings.ppm))),
          phases(draw("phases")) {
        for (int direction : {TX, RX}) {
            sides[direction].rate = model.initialRate;
            sides[direction].frequency = model.frequency.minimum();
            for (Channel &channel : sides[direction].channels) channel.antenna = model.side[direction].antennas[0];
        }
        clock.setSpeed(speed());
    }

    std::string getDriverKey() const override { return model.driverKey; }
    std::string getHardwareKey() const override { return model.hardwareKey; }
    Kwargs getHardwareInfo() const override { return {{"bench", identity}}; }
    size_t getNumChannels(int) const override { return CHANNELS; }
    bool getFullDuplex(int, size_t) const override { return true; }

    Names listAntennas(int direction, size_t) const override { return model.side[direction].antennas; }
    void setAntenna(int direction, size_t channel, const std::string &name) override {
        Lock lock(mutex);
        require(model.side[direction].antennas, name, "antenna");
        sides[direction].channels.at(channel).antenna = name;
    }
    std::string getAntenna(int direction, size_t channel) const override {
        Lock lock(mutex);
        return sides[direction].channels.at(channel).antenna;
    }

    Range getGainRange(int direction, size_t) const override { return model.side[direction].gain; }
    void setGain(int direction, size_t channel, double gainDb) override {
        Lock lock(mutex);
        sides[direction].channels.at(channel).gainDb = coerce(gainDb, model.side[direction].gain);
    }
    double getGain(int direction, size_t channel) const override {
        Lock lock(mutex);
        return gainDb(direction, channel);
    }

    // A direction's channels share one oscillator, which comes up at a new phase each time that it is tuned.
    RangeList getFrequencyRange(int, size_t) const override { return {model.frequency}; }
    void setFrequency(int direction, size_t, double frequency, const Kwargs &) override {
        Lock lock(mutex);
        sides[direction].frequency = coerce(frequency, model.frequency);
        sides[direction].phase = phases.phasor();
        sides[direction].locksAt = clock.trueNow() + TUNING_SECONDS;
    }
    double getFrequency(int direction, size_t) const override {
        Lock lock(mutex);
        return sides[direction].frequency;
    }

    RangeList getSampleRateRange(int, size_t) const override { return {model.rate}; }
    void setSampleRate(int direction, size_t, double rate) override {
        Lock lock(mutex);
        if (!settings.fixedRate) sides[direction].rate = applyRate(direction, rate);
    }
    double getSampleRate(int direction, size_t) const override {
        Lock lock(mutex);
        return sides[direction].rate;
    }

    RangeList getBandwidthRange(int direction, size_t) const override { return model.side[direction].bandwidth; }
    void setBandwidth(int direction, size_t channel, double bandwidth) override {
        Lock lock(mutex);
        const RangeList &ranges = model.side[direction].bandwidth;
        bandwidth = std::clamp(bandwidth, ranges.front().minimum(), ranges.back().maximum());
        sides[direction].channels.at(channel).bandwidth = bandwidth;
    }
    double getBandwidth(int direction, size_t channel) const override {
        Lock lock(mutex);
        return sides[direction].channels.at(channel).bandwidth.value_or(defaultBandwidth());
    }

    // Every source but "internal" is the one reference that the whole bench shares.
    Names listClockSources() const override { return model.clockSources; }
    void setClockSource(const std::string &source) override {
        Lock lock(mutex);
        clockSource = contains(model.clockSources, source) ? source : "internal";
        referenceLocksAt = clock.trueNow() + REFERENCE_LOCK_SECONDS;
        clock.setSpeed(speed());
    }
    std::string getClockSource() const override {
        Lock lock(mutex);
        return clockSource;
    }

    Names listTimeSources() const override { return model.timeSources; }
    bool hasHardwareTime(const std::string &what) const override { return what.empty() && !settings.noTime; }
    long long getHardwareTime(const std::string &what) const override {
        Lock lock(mutex);
        return hasHardwareTime(what) ? nanoseconds(clock.now()) : 0;
    }
    void setHardwareTime(long long time, const std::string &what) override {
        Lock lock(mutex);
        if (hasHardwareTime(what)) clock.set(fromNanoseconds(time));
    }

    Names listSensors() const override { return model.sensors; }
    std::string readSensor(const std::string &name) const override {
        Lock lock(mutex);
        require(model.sensors, name, "sensor");
        return deviceSensor();
    }
    Names listSensors(int, size_t) const override { return model.channelSensors; }
    std::string readSensor(int direction, size_t, const std::string &name) const override {
        Lock lock(mutex);
        require(model.channelSensors, name, "sensor");
        return text(clock.trueNow() >= sides[direction].locksAt);
    }

protected:
    static constexpr size_t CHANNELS = 2;
    struct Channel {
        double gainDb = 0;
        bool agc = false;
        std::optional<double> bandwidth;
        std::string antenna;
    };
    struct Side {
        double rate, frequency, locksAt = 0;
        Sample phase = 1;
        std::array<Channel, CHANNELS> channels;
    };

    // These three are called with the mutex held. The first returns the rate that the radio then has.
    virtual double applyRate(int direction, double rate) = 0;
    virtual double defaultBandwidth() const = 0;
    virtual std::string deviceSensor() const = 0;

    static std::string text(bool value) { return value ? "true" : "false"; }
    void require(const Names &names, const std::string &name, const std::string &what) const {
        if (!contains(names, name)) throw std::runtime_error(model.hardwareKey + " has no " + what + " " + name);
    }
    Random draw(const std::string &purpose) const { return Random(seed + " " + purpose); }

    bool followsReference() const { return clockSource != "internal" && !settings.unlocked; }
    bool referenceLocked() const { return followsReference() && clock.trueNow() >= referenceLocksAt; }
    double period(int direction) const { return clock.period(sides[direction].rate); }
    // True seconds in one direction's filters.
    double latency(int direction) const {
        return settings.latency.value_or(model.latency.at(sides[direction].rate)) / 2 * period(direction);
    }
    // The air is mostly silent, so automatic gain control stays at the top of its range.
    double gainDb(int direction, size_t channel) const {
        const Channel &state = sides[direction].channels.at(channel);
        return state.agc ? model.side[direction].gain.maximum() : state.gainDb;
    }

    // Until its oscillator has locked, a radio neither hears nor is heard.
    Antenna antenna(int direction, size_t channel, double trueTime) const {
        const Side &side = sides[direction];
        const double gain = gainDb(direction, channel) - settings.lossDb;
        const float scale = direction == TX ? transmitAmplitude(gain) : receiveAmplitude(gain);
        Antenna antenna;
        antenna.key = draw("antenna " + std::to_string(channel)).bits();
        antenna.multipath = settings.multipath;
        antenna.carrier = side.frequency * (1 + offset());
        antenna.gain = trueTime < side.locksAt ? 0 : scale * side.phase;
        antenna.rollOff = rollOff(side.channels[channel].bandwidth, side.rate);
        antenna.period = period(direction);
        return antenna;
    }

    const Model model;
    const Settings settings;
    const std::string identity, seed;
    Air air;
    mutable std::mutex mutex;
    mutable Clock clock;
    Side sides[2];
    std::string clockSource = "internal";

private:
    static std::string unitName(const Kwargs &args) {
        for (const char *key : {"serial", "addr", "resource", "name", "instance", "index", "device"})
            if (args.count(key)) return args.at(key);
        return "without a serial";
    }
    double offset() const { return followsReference() ? 0 : crystal; }
    double speed() const { return (1 + offset()) * settings.trueRateRatio; }

    const double crystal;
    Random phases;
    double referenceLocksAt = 0;
};

}  // namespace bench
