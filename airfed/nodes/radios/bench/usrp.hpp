// What all USRPs do, through SoapyUHD (SoapyUHDDevice.cpp) and UHD.
#pragma once
#include "streaming.hpp"

namespace bench {

class Usrp : public StreamingRadio {
public:
    Usrp(const Model &model, const Kwargs &args) : StreamingRadio(model, args) {
        Usrp::setTimeSource(lookUp(args, "time_source", "internal"));
        Usrp::setClockSource(lookUp(args, "clock_source", "internal"));
    }

    double getMasterClockRate() const override {
        Lock lock(mutex);
        return tickRate;
    }

    // b200_impl.cpp, update_clock_source; x300_mb_controller.cpp, set_clock_source: an unknown source throws.
    void setClockSource(const std::string &source) override {
        require(model.clockSources, source, "clock source");
        Radio::setClockSource(source);
    }

    // b200_impl.cpp, update_time_source; x300_mb_controller.cpp, set_time_source: neither looks for a pulse.
    void setTimeSource(const std::string &source) override {
        Lock lock(mutex);
        require(model.timeSources, source, "time source");
        timeSource = source;
        if (source == "internal") clock.setPulse(draw("pulse").between(0, 1));
        else if (source == "none" || settings.noPps) clock.setPulse({});
        else clock.setPulse(0.0);
    }
    std::string getTimeSource() const override {
        Lock lock(mutex);
        return timeSource;
    }

    // SoapyUHDDevice.cpp, hasHardwareTime, getHardwareTime and setHardwareTime.
    bool hasHardwareTime(const std::string &what) const override {
        return (what.empty() || what == "PPS") && !settings.noTime;
    }
    long long getHardwareTime(const std::string &what) const override {
        Lock lock(mutex);
        if (settings.noTime) return 0;
        return nanoseconds(what == "PPS" ? clock.atLastPulse() : clock.now());
    }
    void setHardwareTime(long long time, const std::string &what) override {
        Lock lock(mutex);
        if (what == "PPS") clock.setAtNextPulse(fromNanoseconds(time));
        else if (what == "UNKNOWN_PPS") setAtUnknownPulse(fromNanoseconds(time), lock);
        else if (what != "CMD") clock.set(fromNanoseconds(time));
    }

    int activateStream(Stream *stream, int flags, long long timeNs, size_t count) override {
        Lock lock(mutex);
        // SoapyUHDDevice.cpp, activateStream: a transmit stream needs no activation.
        if (directionOf(stream) == TX) return 0;
        // super_recv_packet_handler.hpp and rfnoc_rx_streamer.cpp, issue_stream_cmd.
        if (streams[RX].size() > 1 && !(flags & SOAPY_SDR_HAS_TIME))
            throw std::runtime_error("several channels can only be started at a given time");
        lateCommand = !startReceiving(flags, timeNs, count);
        return 0;
    }
    // SoapyUHDDevice.cpp, deactivateStream: it only sends a command, so what was buffered is still there to be read.
    int deactivateStream(Stream *stream, int, long long) override {
        Lock lock(mutex);
        if (directionOf(stream) == RX) receiver.stop(clock.trueNow());
        return 0;
    }

    int readStream(Stream *, void *const *buffers, size_t count, int &flags, long long &timeNs,
                   long timeoutUs) override {
        Lock lock(mutex);
        // SoapyUHDDevice.cpp, readStream: a start time that had passed is a stream error.
        if (std::exchange(lateCommand, false)) return SOAPY_SDR_STREAM_ERROR;
        if (flags & SOAPY_SDR_ONE_PACKET) count = std::min(count, model.packet);
        Reading reading = receive(buffers, stumble(count), timeoutUs, Losses::interrupt, lock);
        // super_recv_packet_handler.hpp, recv: the samples before a loss come first, and then an overflow with none.
        // rx_streamer_zero_copy.hpp gives a lost packet the same code.
        flags = 0;
        return reading.followsLoss ? SOAPY_SDR_OVERFLOW : deliver(reading, flags, timeNs);
    }

    // super_send_packet_handler.hpp, send: each packet has its own time, and only the last ends the burst.
    int writeStream(Stream *, const void *const *buffers, size_t count, int &flags, long long timeNs,
                    long timeoutUs) override {
        Lock lock(mutex);
        const size_t offered = stumble(count);
        if (offered < count) flags &= ~SOAPY_SDR_END_BURST;
        const size_t taken = transmit(buffers[0], offered, model.packet, flags, timeNs, timeoutUs, lock);
        // SoapyUHDDevice.cpp, writeStream: it is a timeout only if nothing was taken.
        flags = 0;
        return taken ? taken : SOAPY_SDR_TIMEOUT;
    }

    // SoapyUHDDevice.cpp, readStreamStatus: one event to a call, and 0 with END_BURST for a burst that has left.
    int readStreamStatus(Stream *stream, size_t &channels, int &flags, long long &timeNs, long timeoutUs) override {
        Lock lock(mutex);
        if (directionOf(stream) == RX) return SOAPY_SDR_NOT_SUPPORTED;
        auto event = awaitEvent(timeoutUs, lock);
        if (!event) return SOAPY_SDR_TIMEOUT;
        channels = 1;
        flags = SOAPY_SDR_HAS_TIME;
        if (event->code == 0) flags |= SOAPY_SDR_END_BURST;
        timeNs = nanoseconds(clock.at(event->trueTime));
        return event->code;
    }

protected:
    // tx_vita_core_3000.cpp and new_tx_control.v: by default a fault costs one packet, and a next packet that has no
    // time is sent at once. The stream's arguments can ask for the rest of the burst to be dropped.
    void prepareStream(int direction, size_t, const Kwargs &args) override {
        if (direction == RX) return;
        const bool wholeBurst = lookUp(args, "underflow_policy") == "next_burst";
        transmitter.whenLate = wholeBurst ? TransmitQueue::WhenLate::dropsBurst : TransmitQueue::WhenLate::dropsPacket;
    }

    // rx_dsp_core_3000.cpp, get_host_rates; ddc_block_control.cpp: the tick rate over a whole number, which is even
    // above 128 and a multiple of four above 256.
    double nearestRate(double rate) const {
        const double ratio = tickRate / coerce(rate, model.rate);
        double step = 1;
        while (ratio > 128 * step) step *= 2;
        return tickRate / std::max(1.0, std::round(ratio / step) * step);
    }

    double tickRate = 0;

private:
    // multi_usrp.cpp, set_time_unknown_pps.
    void setAtUnknownPulse(RadioTime time, Lock &lock) {
        if (!clock.hasPulse()) {
            clock.sleepUntil(clock.trueNow() + 1.1, lock);
            throw std::runtime_error("no pulse per second was detected");
        }
        clock.sleepUntil(clock.nextPulse(), lock);
        clock.setAtNextPulse(time);
        clock.sleepUntil(clock.trueNow() + 1, lock);
    }

    std::string timeSource;
    bool lateCommand = false;
};

}  // namespace bench
