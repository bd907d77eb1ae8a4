// A SoapySDR module of simulated radios, registered under the real drivers' names.
//
//   settings.hpp, random.hpp   what makes one radio differ from the next
//   air.hpp                    the bursts that have been sent, in memory that all processes share
//   propagation.hpp            a burst as another radio hears it
//   interpolator.hpp           resampling from one radio's clock to another's
//   front_end.hpp              gains, filters, leak, noise and converters
//   clock.hpp                  a radio's time against true time
//   receive_queue.hpp, transmit_queue.hpp   finite buffers in real time
//   radio.hpp, streaming.hpp   the SoapySDR device that the models share
//   model.hpp                  the figures in which they differ
//   usrp.hpp, b210.hpp, x310.hpp, limesdr.hpp, bladerf.hpp   what each driver does differently
//
// Behaviour that cites a file was read in that driver's source, and never seen on hardware. Figures that cite
// nothing are the bench's own choice.
#include <SoapySDR/Registry.hpp>

#include "b210.hpp"
#include "bladerf.hpp"
#include "limesdr.hpp"
#include "x310.hpp"

namespace bench {

// Whichever radio is asked for is on the bench.
static SoapySDR::KwargsList find(const Kwargs &args) { return {args}; }

template <class Model> static SoapySDR::Device *make(const Kwargs &args) { return new Model(args); }

static SoapySDR::Device *makeUsrp(const Kwargs &args) {
    // b200_impl.cpp, b200_find: an address or a resource rules out a B2xx.
    if (args.count("addr") || args.count("resource") || lookUp(args, "type") == "x300") return new X310(args);
    B210::search();
    return new B210(args);
}

static SoapySDR::Registry uhd("uhd", find, makeUsrp, SOAPY_SDR_ABI_VERSION);
static SoapySDR::Registry lime("lime", find, make<LimeSdr>, SOAPY_SDR_ABI_VERSION);
static SoapySDR::Registry bladerf("bladerf", find, make<BladeRf>, SOAPY_SDR_ABI_VERSION);

}  // namespace bench
