seed: 0
devices: 2
antennas: 1
power: 1.0
round_interval: 0.1
csi: estimated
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
  phase_tracking: false
channel:
  kind: rayleigh
  snr_db: 30.0
  noise_power: null
  gains_db: 0.0
  path_loss: null
  coherence: round
  time_correlation: 0.0
  frequency_correlation: 1.0
  antenna_correlation: 0.0
impairments:
  random_phase: true
  phase_noise_hz: 0.01
  iq_gain_db: 0.0
  iq_phase_deg: 0.0
  dc_offset_db: null
  amplifier_backoff_db: null
  amplifier_smoothness: 2.0
  clipping_db: null
  converter_bits: null
  timing_offset: 40.0
  timing_jitter: 0.0
  cfo_ppm: 0.0
  clock_ppm: 0.0
  server:
    random_phase: false
    phase_noise_hz: 0.01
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
  kind: vectors
  file: null
  length: 6
  mean: 0.0
  std: 1.0
  function: mean
  weights: null
  coefficients: null
scheme:
  kind: inversion
  threshold: 0.1
radio:
  kind: emulator
record: []
format: 1
description: ''
rounds: 2
processes: null
calibration:
  interval: 0
  fades: 4
  spacing: null
participation:
  fraction: 1.0
  stragglers: 0.0
  deadline: null
  silence: 5.0
expect:
  participants:
    min: 2.0
    max: null
    rounds: null
    every: false
    theory: false
    baseline: null
    sigmas: 4.0
    tolerance: 0.0
  mse:
    min: null
    max: 1.0e-12
    rounds: null
    every: false
    theory: false
    baseline: null
    sigmas: 4.0
    tolerance: 0.0
