// Which stretches of true time a receiver has buffered and has yet to hand over. The samples are made when read.
#pragma once
#include <algorithm>
#include <cmath>
#include <deque>

namespace bench {

// From the converter to the host.
constexpr double RECEIVE_TRANSPORT_SECONDS = 1e-3;

class ReceiveQueue {
public:
    enum class WhenFull { dropsNewest, dropsOldest };
    struct Span {
        double from, until;
        bool followsLoss;
    };

    // Every `dropEvery` seconds, if that is not 0, a packet is lost.
    void start(double from, double until, double dropEvery) {
        stop(from);
        spans.push_back({from, until, false});
        dropInterval = dropEvery;
        nextDrop = dropEvery > 0 ? from + dropEvery : INFINITY;
    }
    void stop(double trueTime) {
        while (!spans.empty() && spans.back().from >= trueTime) spans.pop_back();
        if (!spans.empty()) spans.back().until = std::min(spans.back().until, trueTime);
    }
    void flush() { spans.clear(); }
    bool isLast() const { return spans.size() == 1; }

    // The span to read from, or null, after the losses up to `arrived`. All arguments are in true seconds.
    Span *front(double arrived, double period, double packet, double capacity, WhenFull whenFull) {
        for (; !spans.empty(); spans.pop_front()) {
            Span &span = spans.front();
            if (std::min(arrived, span.until) - span.from > capacity) {
                if (whenFull == WhenFull::dropsNewest) lose(span.from + capacity, arrived);
                else lose(span.from, arrived - capacity);
            }
            if (nextDrop < spans.front().from) nextDrop = spans.front().from + dropInterval;
            if (nextDrop < std::min(arrived, spans.front().until)) {
                lose(nextDrop, nextDrop + packet);
                nextDrop += packet + std::max(dropInterval, packet);
            }
            if (spans.front().until - spans.front().from > period / 2) return &spans.front();
        }
        return nullptr;
    }

private:
    // Cut a stretch out of the first span.
    void lose(double from, double until) {
        Span before = spans.front();
        before.until = from;
        spans.front().from = until;
        spans.front().followsLoss = true;
        spans.push_front(before);
    }

    std::deque<Span> spans;
    double dropInterval = 0, nextDrop = INFINITY;
};

}  // namespace bench
