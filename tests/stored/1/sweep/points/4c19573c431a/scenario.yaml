seed: 2
devices: 2
antennas: 1
power: 1.0
round_interval: 0.1
csi: oracle
compute: cpu
ofdm:
  fft_size: 256
  subcarriers: 192
  cyclic_prefix: 64
  sample_rate: 7680000.0
  carrier: 3500000000.0
sync:
  beacon_symbols: 4
  search: 2048
  max_ppm: 40.0
  turnaround: 0.001
pilots:
  spacing: 16
  phase_tracking: true
channel:
  kind: rayleigh
  snr_db: 10.0
  noise_power: null
  gains_db: 0.0
  path_loss: null
  coherence: symbol
  time_correlation: 0.0
  frequency_correlation: 0.0
  antenna_correlation: 0.0
impairments:
  random_phase: false
  phase_noise_hz: 0.0
  iq_gain_db: 0.0
  iq_phase_deg: 0.0
  dc_offset_db: null
  amplifier_backoff_db: null
  amplifier_smoothness: 2.0
  clipping_db: null
  converter_bits: null
  timing_offset: 0.0
  timing_jitter: 0.0
  cfo_ppm: 0.0
  clock_ppm: 0.0
  server:
    random_phase: false
    phase_noise_hz: 0.0
    iq_gain_db: 0.0
    iq_phase_deg: 0.0
    dc_offset_db: null
    amplifier_backoff_db: null
    amplifier_smoothness: 2.0
    clipping_db: null
    converter_bits: null
drift:
  power_db: 0.0
  chain_gain_db: 0.0
  chain_phase_deg: 0.0
  time: 10.0
task:
  kind: learning
  dataset: digits
  normalize: standard
  model: linear
  partition:
    kind: iid
  algorithm:
    kind: fedavg
    lr: 0.2
    lr_decay_power: 0.5
    epochs: 1
    batch_size: 16
    sign_step: 0.01
  evaluate_every: 1
scheme:
  kind: ideal
radio:
  kind: emulator
record: []
format: 1
description: Ten devices learn handwritten digits with REED over Rayleigh fading
rounds: 2
processes: null
calibration:
  interval: 0
  fades: 64
  spacing: null
participation:
  fraction: 1.0
  stragglers: 0.0
  deadline: null
  silence: 5.0
expect: {}
