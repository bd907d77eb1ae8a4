"""Signal processing on arrays: OFDM, frames, synchronisation, channels, impairments and schemes."""
