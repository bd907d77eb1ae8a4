// The shared air: a sparse file in which each radio logs what it sends.
//
// A log has one writer, which publishes with an atomic counter after it has written, and readers take no lock. So a
// process that is killed at any point holds up no other.
#pragma once
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>

#include "random.hpp"
#include "settings.hpp"

namespace bench {

// A file in the air's folder. The kernel releases its lock when the process ends.
class AirFile {
public:
    explicit AirFile(const std::string &name) {
        std::string path = variable("AIRFED_BENCH_AIR") + "/" + name;
        descriptor = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
        if (descriptor < 0) throw std::runtime_error(path + ": " + std::strerror(errno) + "; has the bench ended?");
    }
    AirFile(const AirFile &) = delete;
    ~AirFile() { close(descriptor); }
    bool tryLock() { return flock(descriptor, LOCK_EX | LOCK_NB) == 0; }

    int descriptor;
};

// One end of a link.
struct Antenna {
    uint64_t key;  // Follows from the radio's identity and seed, and the channel.
    bool multipath;
    double carrier;  // True Hz.
    Sample gain;     // With the oscillator's phase at true time 0.
    float rollOff;
    double period;  // True seconds from one sample to the next.
};

// What a 12-bit converter is given.
struct Word {
    int16_t real, imag;
};

// Samples that left a radio without a break.
struct Burst {
    Antenna antenna;
    double start;    // True time of the first sample at the antenna.
    uint64_t first;  // Its position in the log.
    std::atomic<int64_t> count;
};

struct Log {
    // Enough for the largest transmit buffer ahead of the present and the largest receive buffer behind it.
    static constexpr uint64_t WORDS = 1 << 23;
    static constexpr uint64_t BURSTS = 1 << 12;

    uint64_t owner;
    std::atomic<uint64_t> burstsSent, wordsSent;
    Burst bursts[BURSTS];
    Word words[WORDS];

    // Where to put samples before they are published.
    Word &staged(size_t index) { return words[(wordsSent.load(std::memory_order_relaxed) + index) % WORDS]; }

    void begin(const Antenna &antenna, double start) {
        Burst &burst = bursts[burstsSent % BURSTS];
        burst.count = 0;
        burst.antenna = antenna;
        burst.start = start;
        burst.first = wordsSent;
        burstsSent++;
    }
    // Add staged samples to the latest burst.
    void publish(size_t count) {
        wordsSent += count;
        bursts[(burstsSent - 1) % BURSTS].count += count;
    }
    void cancelAfter(double trueTime) {
        for (uint64_t index = 0; index < std::min(burstsSent.load(), BURSTS); index++) {
            Burst &burst = bursts[index];
            double sent = (trueTime - burst.start) / burst.antenna.period;
            burst.count = int64_t(std::clamp<double>(sent, 0, burst.count));
        }
    }

    // Visit the bursts that overlap a span of true time. They are logged in the order of their times.
    template <class Visit> void during(double from, double until, Visit visit) const {
        uint64_t sent = burstsSent;
        for (uint64_t age = 1; age <= std::min(sent, BURSTS - 1); age++) {
            const Burst &burst = bursts[(sent - age) % BURSTS];
            if (burst.start + burst.count * burst.antenna.period < from) return;
            if (burst.start < until) visit(burst);
        }
    }
};

class Air {
public:
    explicit Air(const std::string &identity) : key(Random(identity).bits()), claim(std::to_string(key)) {
        if (!claim.tryLock()) throw std::runtime_error(identity + " is in use; give each radio its own serial");
        AirFile file("air");
        flock(file.descriptor, LOCK_EX);
        void *memory = MAP_FAILED;
        if (ftruncate(file.descriptor, sizeof(Shared)) == 0)
            memory = mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED, file.descriptor, 0);
        if (memory == MAP_FAILED) throw std::runtime_error(std::string("cannot map the air: ") + std::strerror(errno));
        shared = static_cast<Shared *>(memory);
        own = findOrAddLog();
        // The mapping keeps the file open, so closing the descriptor would not release the lock.
        flock(file.descriptor, LOCK_UN);
        if (own) return;
        munmap(shared, sizeof(Shared));
        throw std::runtime_error("the bench has room for " + std::to_string(RADIOS) + " radios");
    }
    ~Air() { munmap(shared, sizeof(Shared)); }

    Log &log() { return *own; }
    template <class Visit> void others(Visit visit) const {
        for (size_t index = 0; index < shared->radios; index++)
            if (&shared->logs[index] != own) visit(shared->logs[index]);
    }

private:
    static constexpr size_t RADIOS = 64;
    struct Shared {
        std::atomic<size_t> radios;
        Log logs[RADIOS];
    };

    Log *findOrAddLog() {
        for (size_t index = 0; index < shared->radios; index++)
            if (shared->logs[index].owner == key) return &shared->logs[index];
        if (shared->radios == RADIOS) return nullptr;
        shared->logs[shared->radios].owner = key;
        return &shared->logs[shared->radios++];
    }

    uint64_t key;
    AirFile claim;
    Shared *shared;
    Log *own;
};

}  // namespace bench
