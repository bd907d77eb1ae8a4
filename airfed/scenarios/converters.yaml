description: Six-bit converters with 12 dB of headroom, in the devices and in the server
extends: iq-imbalance
impairments:
  {iq_gain_db: 0, iq_phase_deg: 0, dc_offset_db: null, converter_bits: 6, clipping_db: 12, server: {converter_bits: 6}}
expect:
  nmse: {min: 0.0018, max: 0.0023}
