description: Learning on multipath with estimated CSI and free-running oscillators, for comparing schemes
seed: 1
rounds: 150
devices: 10
csi: estimated
task:
  kind: learning
  model: mlp
  partition: {kind: dirichlet, alpha: 0.5}
  algorithm: {kind: fedavg, batch_size: 16, lr: 0.1, lr_decay_power: 0.25}
ofdm: {sample_rate: 5e6, carrier: 2.4e9}
channel: {kind: tdl, profile: A, delay_spread: 100e-9, speed: 0.5, snr_db: 20}
impairments: {timing_offset: 1000, cfo_ppm: 20, clock_ppm: 20, random_phase: true, phase_noise_hz: 1}
expect:
  accuracy: {min: 0.85}
