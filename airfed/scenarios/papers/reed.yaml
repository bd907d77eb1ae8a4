description: The REED paper's experiment, with one chip at -10 dB (minutes; needs Fashion-MNIST)
seed: 1
rounds: 100
devices: 10
task:
  kind: learning
  dataset: fashion-mnist
  normalize: standard
  model: cnn
  partition: {kind: dirichlet, alpha: 0.3}
  algorithm: {kind: fedavg, epochs: 1, batch_size: 64, lr: 0.05, lr_decay_power: 0.5}
scheme: {kind: reed, chips: 1, energy: 1}
channel: {kind: rayleigh, snr_db: -10, coherence: slot, frequency_correlation: 1}
expect:
  accuracy: {min: 0.78, rounds: [91, 100]}
