// A SoapySDR driver for tests. Radios that name the same `air` file share one clock, and their bursts add up in it.
//
// Arguments: air=FILE, role=server|device, gain=AMPLITUDE, and these faults:
//   short=1        reads and writes are partial, and every fifth one times out
//   overflow_at=N  the Nth receive window overflows
//   late_at=N      the Nth burst is late, and is dropped
//   no_time=1      there is no hardware time
//   fixed_rate=1   the sample rate cannot be set
//   unlocked=1     the external reference does not lock
#include <SoapySDR/Device.hpp>
#include <SoapySDR/Registry.hpp>
#include <SoapySDR/Time.hpp>
#include <algorithm>
#include <chrono>
#include <complex>
#include <fcntl.h>
#include <map>
#include <random>
#include <sys/file.h>
#include <sys/mman.h>
#include <thread>
#include <unistd.h>
#include <utility>

using Sample = std::complex<float>;
using namespace SoapySDR;

class Bench : public Device {
    struct Cell { long long tick; Sample value; };
    static constexpr long long RING = 1 << 20;
    Kwargs args;
    int file;
    Cell *air;
    bool server, agc = true, sending = false, dropping = false;
    double rate = 1e5;
    std::map<std::pair<int, size_t>, double> frequency, gain;
    std::string clock = "internal", pulse = "internal";
    long long offset = 0, txTick = 0, rxTick = 0, rxLeft = 0, bursts = 0, windows = 0, calls = 0;
    size_t channels = 1;
    int status = SOAPY_SDR_TIMEOUT;
    std::mt19937 random{unsigned(getpid())};

    double arg(const char *key, double otherwise = 0) const { return args.count(key) ? std::stod(args.at(key)) : otherwise; }
    static long long trueTime() { return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count(); }
    long long tickOf(long long hardwareTime) const { return timeNsToTicks(hardwareTime - offset, rate); }
    Cell &cell(bool uplink, long long tick) { return air[uplink * RING + tick % RING]; }
    Sample link() const { return server ? Sample(1) : std::polar<float>(arg("gain", 1), 7 * arg("gain", 1)); }
    bool stumbles(size_t &count) {
        if (!arg("short")) return false;
        count = std::min<size_t>(count, 1 + random() % 700);
        return ++calls % 5 == 0;
    }

public:
    explicit Bench(const Kwargs &given) : args(given), server(given.at("role") == "server") {
        file = open(args.at("air").c_str(), O_RDWR | O_CREAT, 0600);
        if (ftruncate(file, 2 * RING * sizeof(Cell))) throw std::runtime_error("cannot size the air");
        air = (Cell *)mmap(nullptr, 2 * RING * sizeof(Cell), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    }
    std::string getHardwareKey() const override { return "bench"; }
    size_t getNumChannels(int) const override { return 2; }
    void setSampleRate(int, size_t, double value) override { if (!arg("fixed_rate")) rate = value; }
    double getSampleRate(int, size_t) const override { return rate; }
    void setFrequency(int way, size_t channel, double value, const Kwargs &) override { frequency[{way, channel}] = value; }
    double getFrequency(int way, size_t channel) const override { return frequency.at({way, channel}); }
    void setGain(int way, size_t channel, double value) override { gain[{way, channel}] = value; }
    double getGain(int way, size_t channel) const override { return gain.at({way, channel}); }
    void setGainMode(int, size_t, bool automatic) override { agc = automatic; }
    bool getGainMode(int, size_t) const override { return agc; }
    void setClockSource(const std::string &source) override { clock = source; }
    std::string getClockSource() const override { return clock; }
    void setTimeSource(const std::string &source) override { pulse = source; }
    std::string getTimeSource() const override { return pulse; }
    std::vector<std::string> listSensors() const override { return {"ref_locked"}; }
    std::string readSensor(const std::string &) const override { return arg("unlocked") ? "false" : "true"; }
    bool hasHardwareTime(const std::string &) const override { return !arg("no_time"); }
    long long getHardwareTime(const std::string &) const override { return trueTime() + offset; }
    void setHardwareTime(long long time, const std::string &when) override {
        offset = time - (when == "PPS" ? (trueTime() / 1000000000 + 1) * 1000000000 : trueTime());
    }

    Stream *setupStream(int way, const std::string &format, const std::vector<size_t> &wanted, const Kwargs &) override {
        if (format != "CF32" || agc) throw std::runtime_error("needs CF32 and no AGC");
        if (way == SOAPY_SDR_RX) channels = wanted.size();
        return (Stream *)(long)(1 + way);
    }
    void closeStream(Stream *) override {}
    int deactivateStream(Stream *, int, long long) override { return 0; }
    int activateStream(Stream *stream, int flags, long long time, size_t count) override {
        if ((long)stream != 1 + SOAPY_SDR_RX) return 0;
        if (!(flags & SOAPY_SDR_HAS_TIME)) return SOAPY_SDR_NOT_SUPPORTED;
        rxTick = tickOf(time), rxLeft = count, windows++;
        return time < getHardwareTime("") ? SOAPY_SDR_TIME_ERROR : 0;
    }

    int writeStream(Stream *, const void *const *buffers, size_t asked, int &flags, long long time, long) override {
        size_t count = asked;
        if (stumbles(count)) return SOAPY_SDR_TIMEOUT;
        // A burst has a time on its first samples and on no others.
        if (sending == bool(flags & SOAPY_SDR_HAS_TIME)) return SOAPY_SDR_STREAM_ERROR;
        if (!sending) {
            txTick = tickOf(time);
            dropping = ++bursts == arg("late_at") || time < getHardwareTime("");
            if (dropping) status = SOAPY_SDR_TIME_ERROR;
        }
        flock(file, LOCK_EX);
        for (size_t n = 0; n < count && !dropping; n++, txTick++) {
            Cell &target = cell(!server, txTick);
            if (target.tick != txTick) target = {txTick, 0};
            target.value += ((const Sample *)buffers[0])[n] * link();
        }
        flock(file, LOCK_UN);
        sending = !(count == asked && flags & SOAPY_SDR_END_BURST);
        return count;
    }
    int readStreamStatus(Stream *, size_t &, int &, long long &, long) override { return std::exchange(status, SOAPY_SDR_TIMEOUT); }

    int readStream(Stream *, void *const *buffers, size_t count, int &flags, long long &time, long timeoutUs) override {
        count = std::min<size_t>({count, size_t(rxLeft), 4096});
        if (stumbles(count) || !count) return SOAPY_SDR_TIMEOUT;
        long long wait = ticksToTimeNs(rxTick + count, rate) - trueTime();
        std::this_thread::sleep_for(std::chrono::nanoseconds(std::min(wait, timeoutUs * 1000LL)));
        if (wait > timeoutUs * 1000LL) return SOAPY_SDR_TIMEOUT;
        flags = SOAPY_SDR_HAS_TIME, time = ticksToTimeNs(rxTick, rate) + offset;
        std::normal_distribution<float> noise(0, 0.002);
        for (size_t n = 0; n < count; n++, rxTick++, rxLeft--) {
            Cell &source = cell(server, rxTick);
            for (size_t channel = 0; channel < channels; channel++) {
                Sample heard = source.tick == rxTick ? source.value * link() * std::polar<float>(1, channel) : 0;
                ((Sample *)buffers[channel])[n] = heard + Sample(noise(random), noise(random));
            }
        }
        if (windows != arg("overflow_at")) return count;
        windows++;
        return SOAPY_SDR_OVERFLOW;
    }
};

static Registry registration(
    "bench", [](const Kwargs &args) { return KwargsList{args}; }, [](const Kwargs &args) -> Device * { return new Bench(args); },
    SOAPY_SDR_ABI_VERSION);
