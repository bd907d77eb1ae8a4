description: An amplifier with 6 dB of back-off compresses the OFDM peaks
extends: iq-imbalance
impairments: {iq_gain_db: 0, iq_phase_deg: 0, dc_offset_db: null, amplifier_backoff_db: 6, amplifier_smoothness: 3}
expect:
  nmse: {min: 0.001, max: 0.005}
