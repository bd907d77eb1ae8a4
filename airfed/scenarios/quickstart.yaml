description: Ten devices learn handwritten digits with REED over Rayleigh fading
seed: 1
rounds: 30
devices: 10
task:
  kind: learning
  dataset: digits
  normalize: standard
  model: linear
  algorithm: {kind: fedavg, epochs: 1, batch_size: 16, lr: 0.2, lr_decay_power: 0.5}
scheme: {kind: reed, chips: 4}
channel: {kind: rayleigh, snr_db: 10}
expect:
  accuracy: {min: 0.9}
