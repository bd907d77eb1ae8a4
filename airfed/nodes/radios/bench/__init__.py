"""Simulated radios behind the real SoapySDR interface. `environment.bench` starts them; `module.cpp` is the map."""
