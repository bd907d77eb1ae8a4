// The bladeRF 2.0 micro, through SoapyBladeRF and libbladeRF.
#pragma once
#include "streaming.hpp"

namespace bench {

class BladeRf : public StreamingRadio {
public:
    BladeRf(const Kwargs &args) : StreamingRadio(describe(), args) {
        // fifo_reader.vhd: a packet waits until its time or any later one, so a late burst is sent, and not reported.
        transmitter.whenLate = TransmitQueue::WhenLate::sendsAtOnce;
        // sync.c, sync_tx: a time in the middle of a burst is reached by padding.
        transmitter.timesEveryPacket = true;
        // ad936x_params.c: the receiver starts with its AGC on.
        for (Channel &channel : sides[RX].channels) channel.agc = true;
    }

    // bladeRF_Settings.cpp: setAntenna ignores the name, and only the receiver has a gain mode.
    void setAntenna(int, size_t, const std::string &) override {}
    bool hasGainMode(int direction, size_t) const override { return direction == RX; }
    void setGainMode(int direction, size_t channel, bool automatic) override {
        Lock lock(mutex);
        if (direction == RX) sides[RX].channels.at(channel).agc = automatic;
    }
    bool getGainMode(int direction, size_t channel) const override {
        Lock lock(mutex);
        return sides[direction].channels.at(channel).agc;
    }

    // bladeRF_Streaming.cpp, activateStream and deactivateStream.
    int activateStream(Stream *stream, int flags, long long timeNs, size_t count) override {
        Lock lock(mutex);
        if (directionOf(stream) == TX) return flags ? SOAPY_SDR_NOT_SUPPORTED : 0;
        receiving = true;
        lateCommand = !startReceiving(timestamps ? flags : 0, timeNs, count);
        return 0;
    }
    int deactivateStream(Stream *stream, int flags, long long) override {
        Lock lock(mutex);
        if (flags) return SOAPY_SDR_NOT_SUPPORTED;
        if (directionOf(stream) == TX) return 0;
        receiving = false;
        receiver.flush();
        return 0;
    }

    // bladeRF_Streaming.cpp, readStream: at most one buffer, and the timeout is stretched to two buffers' time.
    int readStream(Stream *, void *const *buffers, size_t count, int &flags, long long &timeNs,
                   long timeoutUs) override {
        Lock lock(mutex);
        if (!receiving) return SOAPY_SDR_TIMEOUT;
        if (std::exchange(lateCommand, false)) return SOAPY_SDR_TIME_ERROR;
        count = std::min(count, model.packet);
        timeoutUs = std::max<long>(timeoutUs, 2e6 * model.packet / sides[RX].rate);
        // sync.c, sync_rx: a loss is noticed only if it cuts a read short, and then the next read is an overflow.
        const bool noticed = timestamps && cutShort;
        Reading reading = receive(buffers, count, timeoutUs, noticed ? Losses::interrupt : Losses::passUnnoticed, lock);
        lock.lock();
        cutShort = reading.count > 0 && reading.count < count;
        const int result = deliver(reading, flags, timeNs);
        // bladeRF_Streaming.cpp, readStream: HAS_TIME is set even if the format has no timestamps.
        if (!timestamps) timeNs = 0;
        return noticed && reading.followsLoss ? SOAPY_SDR_OVERFLOW : result;
    }

    int writeStream(Stream *, const void *const *buffers, size_t count, int &flags, long long timeNs,
                    long timeoutUs) override {
        Lock lock(mutex);
        // bladeRF_Streaming.cpp, writeStream: at most one buffer.
        if (count > model.packet) flags &= ~SOAPY_SDR_END_BURST;
        count = std::min(count, model.packet);
        if (!timestamps || settings.noTime || settings.ignoresTime) flags &= ~SOAPY_SDR_HAS_TIME;
        // sync.c, handle_tx_parameters: a burst cannot start inside another, nor before the end of what was queued.
        if (wedged) return SOAPY_SDR_STREAM_ERROR;
        if (flags & SOAPY_SDR_HAS_TIME) {
            const long long first = SoapySDR::timeNsToTicks(timeNs, sides[TX].rate);
            if (first < nextSample) return SOAPY_SDR_TIME_ERROR;
            nextSample = first;
        }
        const size_t taken = transmit(buffers[0], count, MESSAGE, flags, timeNs, timeoutUs, lock);
        nextSample += taken;
        burstLength += taken;
        // sync.c, sync_tx: a timeout does not say how much was taken. If it comes in a burst's first write, libbladeRF
        // is in the burst and SoapyBladeRF is not, and they never agree again.
        if (taken < count) {
            wedged = timestamps && !inBurst;
            return SOAPY_SDR_TIMEOUT;
        }
        inBurst = !(flags & SOAPY_SDR_END_BURST);
        // sync.c, sync_tx: the end of a burst is padded to the end of a buffer.
        if (!inBurst) nextSample += (model.packet - std::exchange(burstLength, 0) % model.packet) % model.packet;
        return count;
    }

    // bladeRF_Streaming.cpp, readStreamStatus: the end of each burst. sync.c never sets the flag for an underflow.
    int readStreamStatus(Stream *stream, size_t &, int &flags, long long &timeNs, long timeoutUs) override {
        Lock lock(mutex);
        if (directionOf(stream) == RX) return SOAPY_SDR_NOT_SUPPORTED;
        auto event = awaitEvent(timeoutUs, lock);
        while (event && event->code == SOAPY_SDR_UNDERFLOW) event = awaitEvent(timeoutUs, lock);
        if (!event) return SOAPY_SDR_TIMEOUT;
        flags = SOAPY_SDR_HAS_TIME | SOAPY_SDR_END_BURST;
        timeNs = nanoseconds(clock.at(event->trueTime));
        return event->code;
    }

private:
    // Samples in the unit that libbladeRF copies. Eight of them, with their headers, fill a buffer.
    static constexpr size_t MESSAGE = 508;

    // The names are from bladeRF_Settings.cpp, the ranges from bladerf2_common.h (gains in whole dB, at 2.4 GHz), and
    // the buffers from bladeRF_Streaming.cpp. No sensor tells of a lock.
    static Model describe() {
        Model model;
        model.driverKey = "bladeRF";
        model.hardwareKey = "bladerf2";
        model.packet = 4096;
        model.side[RX] = {{-15, 60, 1}, {{200e3, 56e6}}, {"RX"}, 32 * 8 * MESSAGE};
        model.side[TX] = {{-23, 66, 1}, {{200e3, 56e6}}, {"TX"}, 32 * model.packet};
        model.frequency = {70e6, 6e9};
        model.rate = {520834, 61.44e6};
        model.initialRate = 4e6;
        // bladeRF_Settings.cpp, setClockSource: any other name, such as "external", selects the internal clock.
        model.clockSources = {"internal", "ref_in"};
        model.sensors = {"RFIC_TEMP"};
        model.latency = {{16, 18, 16, 21, 14, 21}, 27, 1e-6};
        // bladeRF_Streaming.cpp, writeStream: a float is multiplied by 2048 and not clipped, so +1.0 becomes -1.0.
        model.overdrive = Overdrive::wraps;
        return model;
    }

    std::string deviceSensor() const override { return "40.0"; }
    // ad936x_params.c.
    double defaultBandwidth() const override { return 18e6; }

    // bladeRF_Settings.cpp, setSampleRate: the fraction of a hertz is lost.
    double applyRate(int, double rate) override {
        if (!contains(model.rate, rate)) throw std::runtime_error("the sample rate is out of range");
        return std::floor(rate);
    }

    void prepareStream(int direction, size_t channels, const Kwargs &args) override {
        // bladeRF_Streaming.cpp, setupStream: by default only a single channel has timestamps.
        const std::string meta = lookUp(args, "meta", "auto");
        const bool wanted = meta == "meta" || (meta == "auto" && channels == 1);
        // bladerf2/common.c, perform_format_config.
        if (otherChannels(direction) && wanted != timestamps)
            throw std::runtime_error("both directions must have timestamps, or neither");
        timestamps = wanted;
        if (direction == RX) return;
        wedged = inBurst = false;
        nextSample = burstLength = 0;
    }

    bool timestamps = true, receiving = false, lateCommand = false, cutShort = false, inBurst = false, wedged = false;
    long long nextSample = 0, burstLength = 0;
};

}  // namespace bench
