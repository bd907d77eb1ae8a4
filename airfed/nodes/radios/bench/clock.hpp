// True time, which all radios share and none reveals, and one radio's own time.
#pragma once
#include <chrono>
#include <cmath>
#include <mutex>
#include <optional>
#include <thread>

#include "settings.hpp"

namespace bench {

using Lock = std::unique_lock<std::mutex>;
// Seconds on a radio's clock. A double would lose whole samples on a clock that is set to the date.
using RadioTime = long double;

inline long long nanoseconds(RadioTime time) { return std::llround(time * 1e9L); }
inline RadioTime fromNanoseconds(long long time) { return time / 1e9L; }
inline void sleepFor(double seconds) { std::this_thread::sleep_for(std::chrono::duration<double>(seconds)); }

class Clock {
public:
    explicit Clock(RadioTime epoch) : reading(epoch) {}

    // Seconds since the bench started.
    double trueNow() const {
        std::chrono::nanoseconds now = std::chrono::steady_clock::now().time_since_epoch();
        return (now.count() - startNs) * 1e-9;
    }
    // Other threads may use the radio meanwhile.
    void sleepUntil(double trueTime, Lock &lock) const {
        lock.unlock();
        sleepFor(trueTime - trueNow());
        lock.lock();
    }

    RadioTime now() { return at(trueNow()); }
    RadioTime at(double trueTime) {
        catchUp();
        return project(trueTime);
    }
    double trueTimeOf(RadioTime time) {
        catchUp();
        return anchor + (time - reading) / speed;
    }
    // True seconds from one sample to the next.
    double period(double rate) const { return 1 / (rate * speed); }

    void set(RadioTime time) {
        catchUp();
        anchor = trueNow();
        reading = time;
    }
    void setSpeed(double value) {
        set(now());
        speed = value;
    }

    // Pulses come this long after each whole true second, or never.
    void setPulse(std::optional<double> phase) {
        catchUp();
        pulsePhase = phase;
        pulsesSeenUntil = trueNow();
    }
    bool hasPulse() const { return pulsePhase.has_value(); }
    double nextPulse() const { return pulseAfter(trueNow()); }
    void setAtNextPulse(RadioTime time) {
        catchUp();
        armed = time;
    }
    RadioTime atLastPulse() {
        catchUp();
        return latched;
    }

private:
    RadioTime project(double trueTime) const { return reading + RadioTime(trueTime - anchor) * speed; }
    double pulseAfter(double trueTime) const { return std::floor(trueTime - *pulsePhase) + 1 + *pulsePhase; }

    // Do what the pulses since the last call would have done.
    void catchUp() {
        if (!pulsePhase) return;
        double now = trueNow(), first = pulseAfter(pulsesSeenUntil);
        if (first > now) return;
        if (armed) {
            anchor = first;
            reading = *armed;
            armed.reset();
        }
        latched = project(pulseAfter(now) - 1);
        pulsesSeenUntil = now;
    }

    const long long startNs = std::stoll(variable("AIRFED_BENCH_START_NS"));
    // The clock showed `reading` at the true time `anchor`, and gains `speed` seconds in each true one.
    RadioTime reading;
    double anchor = 0, speed = 1;
    std::optional<double> pulsePhase;
    std::optional<RadioTime> armed;
    double pulsesSeenUntil = 0;
    RadioTime latched = 0;
};

}  // namespace bench
