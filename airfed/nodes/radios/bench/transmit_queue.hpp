// A transmitter's finite buffer: when each packet leaves, and what the hardware has to report about it.
#pragma once
#include <SoapySDR/Errors.h>

#include <deque>

#include "air.hpp"

namespace bench {

// From the host to the converter. A packet that is due sooner than this is late.
constexpr double TRANSMIT_TRANSPORT_SECONDS = 0.25e-3;

class TransmitQueue {
public:
    enum class WhenLate { dropsPacket, dropsBurst, sendsAtOnce };
    struct Packet {
        size_t count;
        std::optional<double> due;  // True time.
        bool endsBurst;
        Antenna antenna;
        double latency;  // True seconds in the filters.
    };
    // The code is 0 for a burst that has left.
    struct Event {
        int code;
        double trueTime;
    };

    WhenLate whenLate = WhenLate::dropsPacket;
    // Whether a packet's time counts in the middle of a burst.
    bool timesEveryPacket = false;

    TransmitQueue(Log &log, long long lateAt) : log(log), lateAt(lateAt) {}

    // The true time at which there is room for so many samples.
    double roomAt(size_t count, size_t capacity, double now) {
        for (; !waiting.empty() && waiting.front().leaves <= now; waiting.pop_front()) held -= waiting.front().count;
        size_t left = held;
        for (const Waiting &packet : waiting) {
            if (left + count <= capacity) break;
            left -= packet.count;
            now = packet.leaves;
        }
        return now;
    }

    // Send samples that are staged in the log.
    void push(const Packet &packet, double now) {
        noticeUnderflow(now);
        if (!hostInBurst && ++bursts == lateAt) {
            report(SOAPY_SDR_TIME_ERROR, now);
            discarding = true;
        }
        if (!discarding) send(packet, now);
        hostInBurst = !packet.endsBurst;
        if (packet.endsBurst) sending = discarding = false;
    }

    std::optional<Event> nextEvent(double now) {
        noticeUnderflow(now);
        if (events.empty() || events.front().trueTime > now) return {};
        Event event = events.front();
        events.pop_front();
        return event;
    }
    // The true time at which the last queued sample has left.
    double end() const { return tail; }

    void cancel(double now) {
        log.cancelAfter(now);
        waiting.clear();
        events.clear();
        held = 0;
        tail = now;
        sending = discarding = hostInBurst = false;
    }

private:
    struct Waiting {
        double leaves;
        size_t count;
    };

    void send(const Packet &packet, double now) {
        const double period = packet.antenna.period;
        if (timesEveryPacket && packet.due && std::abs(*packet.due - tail) > period / 2) sending = false;
        if (!sending) {
            const double earliest = std::max(now + TRANSMIT_TRANSPORT_SECONDS, tail);
            const bool late = packet.due && *packet.due < earliest - period / 2;
            if (late && whenLate != WhenLate::sendsAtOnce) {
                report(SOAPY_SDR_TIME_ERROR, std::max(now, tail));
                discarding = whenLate == WhenLate::dropsBurst;
                return;
            }
            tail = packet.due && !late ? *packet.due : earliest;
            log.begin(packet.antenna, tail + packet.latency);
            sending = true;
        }
        log.publish(packet.count);
        tail += packet.count * period;
        waiting.push_back({tail, packet.count});
        held += packet.count;
        if (packet.endsBurst) report(0, tail);
    }

    void noticeUnderflow(double now) {
        if (!sending || tail >= now) return;
        report(SOAPY_SDR_UNDERFLOW, tail);
        sending = false;
        discarding = whenLate == WhenLate::dropsBurst;
    }

    void report(int code, double trueTime) {
        if (events.size() == EVENTS) events.pop_front();
        events.push_back({code, trueTime});
    }

    static constexpr size_t EVENTS = 1000;
    Log &log;
    const long long lateAt;
    std::deque<Waiting> waiting;
    std::deque<Event> events;
    size_t held = 0;
    long long bursts = 0;
    double tail = 0;
    bool hostInBurst = false, sending = false, discarding = false;
};

}  // namespace bench
