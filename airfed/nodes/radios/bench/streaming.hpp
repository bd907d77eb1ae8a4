// A radio's streams, in real time. Each model turns what happens here into its own driver's return values.
#pragma once
#include <SoapySDR/Time.hpp>
#include <utility>

#include "propagation.hpp"
#include "radio.hpp"
#include "transmit_queue.hpp"

namespace bench {

using Stream = SoapySDR::Stream;
using Channels = std::vector<size_t>;

class StreamingRadio : public Radio {
public:
    StreamingRadio(const Model &model, const Kwargs &args)
        : Radio(model, args),
          transmitter(air.log(), settings.lateAt),
          noise(seed + " noise " + std::to_string(clock.trueNow())),
          stumbles(draw("stumbles")),
          leak(draw("leak").phasor(amplitude(CARRIER_LEAK_DBFS))) {
        // A process that was killed may have left samples in the queue.
        transmitter.cancel(clock.trueNow());
    }
    ~StreamingRadio() override { transmitter.cancel(clock.trueNow()); }

    Names getStreamFormats(int, size_t) const override { return {"CF32"}; }
    size_t getStreamMTU(Stream *) const override { return model.packet; }

    Stream *setupStream(int direction, const std::string &format, const Channels &wanted, const Kwargs &args) override {
        Lock lock(mutex);
        const Channels channels = wanted.empty() ? Channels{0} : wanted;
        if (format != "CF32") throw std::runtime_error("the bench streams only CF32, not " + format);
        if (!streams[direction].empty()) throw std::runtime_error("the bench has one stream for each direction");
        if (channels.size() > CHANNELS || *std::max_element(channels.begin(), channels.end()) >= CHANNELS)
            throw std::runtime_error(model.hardwareKey + " has only channels 0 and 1");
        prepareStream(direction, channels.size(), args);
        streams[direction] = channels;
        return reinterpret_cast<Stream *>(&streams[direction]);
    }
    void closeStream(Stream *stream) override {
        Lock lock(mutex);
        streams[directionOf(stream)].clear();
        if (directionOf(stream) == RX) receiver.flush();
        else transmitter.cancel(clock.trueNow());
    }

protected:
    struct Reading {
        size_t count = 0;
        bool followsLoss = false, endsBurst = false;
        long long timeNs = 0;
    };
    // Whether a loss is a reading of its own, with no samples.
    enum class Losses { interrupt, passUnnoticed };

    // Called with the mutex held; it throws to refuse the stream.
    virtual void prepareStream(int direction, size_t channels, const Kwargs &args) = 0;

    int directionOf(Stream *stream) const { return stream == reinterpret_cast<const Stream *>(&streams[RX]) ? RX : TX; }
    size_t otherChannels(int direction) const { return streams[direction == RX ? TX : RX].size(); }

    // A count of 0 is without end. Returns false, and starts nothing, if the time has passed.
    bool startReceiving(int flags, long long timeNs, size_t count) {
        const double now = clock.trueNow();
        const bool timed = flags & SOAPY_SDR_HAS_TIME && !settings.noTime;
        const double from = timeOfSample(RX, sampleAt(RX, timed ? clock.trueTimeOf(fromNanoseconds(timeNs)) : now));
        if (timed && from < now) return false;
        const double until = count ? from + count * period(RX) : INFINITY;
        receiver.start(from, until, settings.dropEvery.value_or(model.dropEvery));
        return true;
    }

    // Wait for the samples, and take as many as have come by the timeout. The lock is released on return.
    Reading receive(void *const *buffers, size_t wanted, long timeoutUs, Losses losses, Lock &lock) {
        const double deadline = clock.trueNow() + timeoutUs * 1e-6;
        Reading reading;
        while (true) {
            const double now = clock.trueNow(), arrived = now - RECEIVE_TRANSPORT_SECONDS, step = period(RX);
            auto *span = receiver.front(arrived, step, model.packet * step, capacity(RX) * step, model.whenFull);
            double readyAt = now + POLL_SECONDS;
            if (span) {
                const long long first = sampleAt(RX, span->from);
                const double from = timeOfSample(RX, first);
                reading.timeNs = SoapySDR::ticksToTimeNs(first, sides[RX].rate);
                reading.followsLoss |= std::exchange(span->followsLoss, false);
                if (reading.followsLoss && losses == Losses::interrupt) break;
                const double left = std::max(1.0, std::round((span->until - from) / step));
                // Waiting for more than half the buffer would overflow it.
                const double count = std::min<double>({double(wanted), left, capacity(RX) / 2.0});
                readyAt = from + count * step + RECEIVE_TRANSPORT_SECONDS;
                if (now >= readyAt || now >= deadline) {
                    reading.count = now >= readyAt ? count : std::max(0.0, (arrived - from) / step);
                    reading.endsBurst = reading.count == left && receiver.isLast();
                    span->from = reading.count == left ? span->until : from + reading.count * step;
                    render(buffers, reading.count, from, lock);
                    return reading;
                }
            } else if (now >= deadline) {
                break;
            }
            clock.sleepUntil(std::min(readyAt, deadline), lock);
        }
        lock.unlock();
        return reading;
    }

    int deliver(const Reading &reading, int &flags, long long &timeNs) const {
        flags = settings.noTime ? 0 : SOAPY_SDR_HAS_TIME;
        if (reading.endsBurst) flags |= SOAPY_SDR_END_BURST;
        timeNs = settings.noTime ? 0 : reading.timeNs;
        return reading.count ? reading.count : SOAPY_SDR_TIMEOUT;
    }

    // Queue packets while there is room before the timeout, and return how many samples were taken. If the call has a
    // time then so has each packet. Only the stream's first channel is radiated.
    size_t transmit(const void *buffer, size_t count, size_t packetSize, int flags, long long timeNs, long timeoutUs,
                    Lock &lock) {
        const double deadline = clock.trueNow() + timeoutUs * 1e-6;
        const bool timed = flags & SOAPY_SDR_HAS_TIME && !settings.noTime && !settings.ignoresTime;
        const long long first = SoapySDR::timeNsToTicks(timeNs, sides[TX].rate);
        size_t taken = 0;
        do {
            TransmitQueue::Packet packet;
            packet.count = std::min(packetSize, count - taken);
            if (!waitForRoom(packet.count, deadline, lock) || streams[TX].empty()) break;
            stage(static_cast<const Sample *>(buffer) + taken, packet.count);
            if (timed) packet.due = timeOfSample(TX, first + taken);
            taken += packet.count;
            packet.endsBurst = taken == count && flags & SOAPY_SDR_END_BURST;
            packet.antenna = antenna(TX, streams[TX][0], std::max(packet.due.value_or(0), clock.trueNow()));
            packet.latency = latency(TX);
            transmitter.push(packet, clock.trueNow());
        } while (taken < count);
        return taken;
    }

    std::optional<TransmitQueue::Event> awaitEvent(long timeoutUs, Lock &lock) {
        const double deadline = clock.trueNow() + timeoutUs * 1e-6;
        while (true) {
            const double now = clock.trueNow();
            auto event = transmitter.nextEvent(now);
            if (event || now >= deadline) return event;
            clock.sleepUntil(std::min(now + POLL_SECONDS, deadline), lock);
        }
    }

    // SoapySDR lets any call handle fewer samples than were asked for. One call in eight does, by whole packets.
    size_t stumble(size_t count) {
        if (count <= model.packet || stumbles.below(8) != 0) return count;
        return model.packet * (1 + stumbles.below((count - 1) / model.packet));
    }

    Channels streams[2];
    ReceiveQueue receiver;
    TransmitQueue transmitter;

private:
    static constexpr double POLL_SECONDS = 1e-3;

    // Sample n is at n / rate on the radio's clock.
    long long sampleAt(int direction, double trueTime) {
        return std::llround(clock.at(trueTime) * sides[direction].rate);
    }
    double timeOfSample(int direction, long long n) { return clock.trueTimeOf(RadioTime(n) / sides[direction].rate); }

    size_t capacity(int direction) const {
        const double least = settings.bufferMs * 1e-3 * sides[direction].rate;
        return std::min<double>(std::max<double>(model.side[direction].buffer, least), Log::WORDS / 2);
    }

    bool waitForRoom(size_t count, double deadline, Lock &lock) {
        const double now = clock.trueNow(), roomAt = transmitter.roomAt(count, capacity(TX), now);
        if (roomAt <= now) return true;
        clock.sleepUntil(std::min(roomAt, deadline), lock);
        return roomAt <= deadline;
    }

    void stage(const Sample *samples, size_t count) {
        Log &log = air.log();
        const Word leaked = {toConverter(leak.real(), model.overdrive), toConverter(leak.imag(), model.overdrive)};
        for (size_t n = 0; n < count; n++) {
            Word &word = log.staged(n);
            word.real = toConverter(samples[n].real(), model.overdrive) + leaked.real;
            word.imag = toConverter(samples[n].imag(), model.overdrive) + leaked.imag;
        }
    }

    // This is the slow part, so it lets go of the lock once it has the radio's state.
    void render(void *const *buffers, size_t count, double from, Lock &lock) {
        const Channels channels = streams[RX];
        const double atAntenna = from - latency(RX);
        Antenna antennas[CHANNELS];
        float noiseLevels[CHANNELS];
        for (size_t channel : channels) {
            antennas[channel] = antenna(RX, channel, from + count * period(RX));
            noiseLevels[channel] = amplitude(NOISE_DBFS) * receiveAmplitude(gainDb(RX, channel));
        }
        lock.unlock();
        Lock rendering(renderMutex);
        for (size_t index = 0; index < channels.size(); index++) {
            const size_t channel = channels[index];
            Sample *samples = static_cast<Sample *>(buffers[index]);
            const Sample dcOffset = draw("offset " + std::to_string(channel)).phasor(amplitude(DC_OFFSET_DBFS));
            noise.fill(samples, count, noiseLevels[channel], dcOffset);
            propagation.add(air, antennas[channel], atAntenna, samples, count);
            digitise(samples, count);
        }
    }

    std::mutex renderMutex;
    Propagation propagation;
    Noise noise;
    Random stumbles;
    const Sample leak;
};

}  // namespace bench
