description: The geometric median, with two of ten devices flipping signs tenfold (needs Fashion-MNIST)
seed: 1
rounds: 20
devices: 10
task:
  kind: learning
  dataset: fashion-mnist
  normalize: standard
  model: linear
  algorithm: {kind: fedavg, batch_size: 128, lr: 0.05, lr_decay_power: 0.5}
  evaluate_every: 20
scheme: geometric-median
attack: {kind: sign-flip, devices: [2, 6], scale: 10}
channel: {kind: tdl, profile: A, delay_spread: 100e-9, speed: 0.5, snr_db: 20}
expect:
  accuracy: {min: 0.8}
