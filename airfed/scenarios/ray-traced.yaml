# street-canyon.npz is paths.cir() of Sionna RT 2.2.0 in its scene simple_street_canyon (NVIDIA, Apache License 2.0).
description: Six devices in a street that Sionna RT has traced learn handwritten digits, over links of about -75 dB
seed: 1
rounds: 10
devices: 6
task:
  kind: learning
  dataset: digits
  normalize: standard
  model: linear
  algorithm: {kind: fedavg, epochs: 1, batch_size: 32, lr: 0.2}
scheme: inversion
link_budget: {tx_power_dbm: 0, noise_figure_db: 7}
channel: {kind: file, file: street-canyon.npz}
expect:
  accuracy: {min: 0.9}
  mse: {theory: true}
