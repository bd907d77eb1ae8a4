// The LimeSDR-USB, through LimeSuite's SoapyLMS7.
#pragma once
#include "streaming.hpp"

namespace bench {

class LimeSdr : public StreamingRadio {
public:
    LimeSdr(const Kwargs &args) : StreamingRadio(describe(), args) {
        // Streamer.cpp, TransmitPacketsLoop: each packet carries its own time, or a flag to be sent without one.
        transmitter.timesEveryPacket = true;
    }

    // Settings.cpp, setBandwidth: 0 is ignored, and a filter that cannot be set throws.
    void setBandwidth(int direction, size_t channel, double bandwidth) override {
        if (bandwidth == 0) return;
        const RangeList &ranges = model.side[direction].bandwidth;
        if (!contains(Range(ranges.front().minimum(), ranges.back().maximum()), bandwidth))
            throw std::runtime_error("the filter cannot be set to this bandwidth");
        Radio::setBandwidth(direction, channel, bandwidth);
    }

    // Streamer.cpp, GetHardwareTimestamp: the stamp of the last packet received, and 0 while nothing streams.
    long long getHardwareTime(const std::string &what) const override {
        Lock lock(mutex);
        checkTimeCall(what);
        if (settings.noTime) return 0;
        if (active[RX] || active[TX]) return lastStamp() + timeOffset;
        timeOffset = 0;
        return 0;
    }
    // Streamer.cpp, SetHardwareTimestamp: the offset never reaches the streams.
    void setHardwareTime(long long time, const std::string &what) override {
        Lock lock(mutex);
        checkTimeCall(what);
        timeOffset = time - lastStamp();
    }

    int activateStream(Stream *stream, int flags, long long timeNs, size_t count) override {
        Lock lock(mutex);
        // Streaming.cpp, activateStream.
        if (!rateSet[RX] && !rateSet[TX]) throw std::runtime_error("a stream cannot start before the rate is set");
        // Streamer.cpp, UpdateThreads: the first stream to start resets the counter.
        if (!active[RX] && !active[TX]) {
            clock.set(0);
            frozenStamp = 0;
        }
        active[directionOf(stream)] = true;
        if (directionOf(stream) == TX) {
            idleSince = clock.trueNow();
            return 0;
        }
        // Streamer.cpp, StreamChannel::Start.
        receiver.flush();
        lateCommand = !startReceiving(flags, timeNs, count);
        return 0;
    }
    int deactivateStream(Stream *stream, int, long long) override {
        Lock lock(mutex);
        frozenStamp = lastStamp();
        active[directionOf(stream)] = false;
        if (directionOf(stream) == RX) receiver.flush();
        else transmitter.cancel(clock.trueNow());
        return 0;
    }
    void closeStream(Stream *stream) override {
        deactivateStream(stream, 0, 0);
        StreamingRadio::closeStream(stream);
    }

    // Streaming.cpp, readStream: a start time that had passed is a time error, and a loss is only a jump in time.
    int readStream(Stream *, void *const *buffers, size_t count, int &flags, long long &timeNs,
                   long timeoutUs) override {
        Lock lock(mutex);
        if (std::exchange(lateCommand, false)) return SOAPY_SDR_TIME_ERROR;
        if (flags & SOAPY_SDR_ONE_PACKET) count = std::min(count, model.packet);
        Reading reading = receive(buffers, stumble(count), timeoutUs, Losses::passUnnoticed, lock);
        if (reading.followsLoss) overran = true;
        return deliver(reading, flags, timeNs);
    }

    int writeStream(Stream *, const void *const *buffers, size_t count, int &flags, long long timeNs,
                    long timeoutUs) override {
        Lock lock(mutex);
        // Streaming.cpp, writeStream.
        if (flags & SOAPY_SDR_HAS_TIME && timeNs <= 0) return SOAPY_SDR_TIME_ERROR;
        // Streamer.cpp, StreamChannel::Start: what is written to a stream that is not active is never sent.
        if (!active[TX]) return count;
        const size_t offered = stumble(count);
        if (offered < count) flags &= ~SOAPY_SDR_END_BURST;
        if (idleForLong()) starved = true;
        // fifo.h, push_samples: a timeout gives a short count.
        const size_t taken = transmit(buffers[0], offered, model.packet, flags, timeNs, timeoutUs, lock);
        idleSince = clock.trueNow();
        return taken ? taken : SOAPY_SDR_TIMEOUT;
    }

    // Streaming.cpp, readStreamStatus: it looks, sleeps for the whole timeout, and looks again.
    int readStreamStatus(Stream *stream, size_t &, int &flags, long long &timeNs, long timeoutUs) override {
        Lock lock(mutex);
        const int direction = directionOf(stream);
        int code = takeStatus(direction);
        if (code == SOAPY_SDR_TIMEOUT && timeoutUs > 0) {
            clock.sleepUntil(clock.trueNow() + timeoutUs * 1e-6, lock);
            code = takeStatus(direction);
        }
        flags = code == SOAPY_SDR_TIMEOUT ? 0 : SOAPY_SDR_HAS_TIME;
        timeNs = direction == RX ? lastStamp() : nanoseconds(clock.at(transmitter.end()));
        return code;
    }

private:
    // The names are from Settings.cpp, the ranges from lms7_device.cpp, and the buffers from Streamer.cpp.
    static Model describe() {
        Model model;
        model.driverKey = "FX3";
        model.hardwareKey = "LimeSDR-USB";
        model.packet = 1020;
        model.side[RX] = {{-12, 61}, {{1.4001e6, 130e6}}, {"LNAH", "LNAL", "LNAW", "LB1", "LB2", "NONE"}, 1 << 22};
        model.side[TX] = {{-12, 64}, {{5e6, 40e6}, {50e6, 130e6}}, {"BAND1", "BAND2", "NONE"}, 1 << 22};
        model.frequency = {0, 3.8e9};
        model.rate = {100e3, 61.44e6};
        model.initialRate = 10e6;
        model.clockSources = {"internal", "external"};
        model.sensors = {"clock_locked"};
        model.channelSensors = {"lo_locked"};
        model.latency = {{28, 51, 74, 78, 86, 102}, 98, 4e-6};
        // fifo.h, push_packet.
        model.whenFull = ReceiveQueue::WhenFull::dropsOldest;
        return model;
    }

    // Settings.cpp, readSensor: this is the chip's own clock generator, which locks with or without the reference.
    std::string deviceSensor() const override { return "true"; }
    // SoapyLMS7.h, Channel.
    double defaultBandwidth() const override { return -1; }
    void prepareStream(int, size_t, const Kwargs &) override {}

    // Settings.cpp, setSampleRate.
    double applyRate(int direction, double rate) override {
        if (!contains(model.rate, rate)) throw std::runtime_error("the sample rate cannot be set to this value");
        rateSet[direction] = true;
        return rate;
    }

    // Settings.cpp, getHardwareTime and setHardwareTime.
    void checkTimeCall(const std::string &what) const {
        if (!what.empty()) throw std::invalid_argument("a LimeSDR has no time named " + what);
        if (!rateSet[RX]) throw std::runtime_error("there is no time before the sample rate is set");
    }

    long long lastStamp() const {
        if (!active[RX]) return frozenStamp;
        const long long arrived = clock.at(clock.trueNow() - RECEIVE_TRANSPORT_SECONDS) * sides[RX].rate;
        const long long packet = model.packet;
        return SoapySDR::ticksToTimeNs(std::max(0LL, arrived / packet - 1) * packet, sides[RX].rate);
    }

    // fifo.h, pop_packet: 100 ms without a packet count as an underflow, also between bursts.
    bool idleForLong() const { return active[TX] && clock.trueNow() > std::max(idleSince, transmitter.end()) + 0.1; }

    // Streamer.cpp, GetInfo: there are counters, which one call clears together, and no word of a burst that has left.
    int takeStatus(int direction) {
        if (direction == RX) return overran.exchange(false) ? SOAPY_SDR_OVERFLOW : SOAPY_SDR_TIMEOUT;
        bool late = false, underflow = std::exchange(starved, false);
        while (auto event = transmitter.nextEvent(clock.trueNow())) late |= event->code == SOAPY_SDR_TIME_ERROR;
        if (idleForLong()) {
            underflow = true;
            idleSince = clock.trueNow();
        }
        // Streamer.cpp, ReceivePacketsLoop: the news of a late packet comes with the received ones.
        if (late && active[RX]) return SOAPY_SDR_TIME_ERROR;
        return underflow ? SOAPY_SDR_UNDERFLOW : SOAPY_SDR_TIMEOUT;
    }

    // A rate that cannot be set still counts as set, so that this fault shows as itself.
    bool rateSet[2] = {settings.fixedRate, settings.fixedRate};
    bool active[2] = {}, lateCommand = false, starved = false;
    std::atomic<bool> overran = false;
    double idleSince = 0;
    long long frozenStamp = 0;
    mutable long long timeOffset = 0;
};

}  // namespace bench
