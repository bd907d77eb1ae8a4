// One radio's settings. BenchSettings in environment.py documents them and has their defaults.
#pragma once
#include <SoapySDR/Types.hpp>
#include <cstdlib>
#include <optional>
#include <stdexcept>
#include <string>

namespace bench {

using SoapySDR::Kwargs;

inline std::string variable(const std::string &name) {
    const char *value = std::getenv(name.c_str());
    if (!value) throw std::runtime_error(name + " is not set; start this process on airfed's bench");
    return value;
}

inline std::string lookUp(const Kwargs &args, const std::string &key, const std::string &otherwise = "") {
    return args.count(key) ? args.at(key) : otherwise;
}

inline double parse(const std::string &key, const std::string &text, double low, double high) {
    if (text == "true" || text == "True") return parse(key, "1", low, high);
    if (text == "false" || text == "False") return parse(key, "0", low, high);
    char *end;
    double value = std::strtod(text.c_str(), &end);
    if (!text.empty() && !*end && value >= low && value <= high) return value;
    char limits[64];
    std::snprintf(limits, sizeof limits, "from %g to %g", low, high);
    throw std::runtime_error(key + ": " + text + " cannot be used; give a number " + limits);
}

struct Settings {
    double ppm, lossDb, bufferMs, trueRateRatio;
    std::optional<double> offsetPpm, latency, dropEvery;
    long long seed, lateAt;
    bool multipath, unlocked, noPps, fixedRate, noTime, ignoresTime;

    explicit Settings(const Kwargs &args) {
        const Kwargs given = withOverrides(args);
        auto number = [&](const std::string &name, double low, double high) {
            return parse("bench_" + name, given.at(name), low, high);
        };
        ppm = number("ppm", 0, 1000);
        lossDb = number("loss_db", -100, 300);
        bufferMs = number("buffer_ms", 0, 1e300);
        trueRateRatio = number("true_rate_ratio", 0.1, 10);
        if (given.at("offset_ppm") != "none") offsetPpm = number("offset_ppm", -1000, 1000);
        if (given.at("latency") != "none") latency = number("latency", 0, 1e5);
        if (given.at("drop_every") != "none") dropEvery = number("drop_every", 0, 1e300);
        seed = number("seed", 0, 0x1p32);
        lateAt = number("late_at", 0, 1e18);
        multipath = number("multipath", 0, 1);
        unlocked = number("unlocked", 0, 1);
        noPps = number("no_pps", 0, 1);
        fixedRate = number("fixed_rate", 0, 1);
        noTime = number("no_time", 0, 1);
        ignoresTime = number("ignores_time", 0, 1);
    }

private:
    static Kwargs withOverrides(const Kwargs &args) {
        const std::string prefix = "bench_";
        Kwargs given = SoapySDR::KwargsFromString(variable("AIRFED_BENCH_SETTINGS"));
        std::string known;
        for (const auto &setting : given) known += " " + prefix + setting.first;
        for (const auto &[key, value] : args) {
            if (key.compare(0, prefix.size(), prefix) != 0) continue;
            std::string name = key.substr(prefix.size());
            if (!given.count(name)) throw std::runtime_error(key + ": unknown setting; choose from" + known);
            given[name] = value;
        }
        return given;
    }
};

}  // namespace bench
