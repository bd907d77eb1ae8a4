description: Compressed gradients of a network, in 55 ms of airtime (needs Fashion-MNIST)
rounds: 95
devices: 10
task:
  kind: learning
  dataset: fashion-mnist
  normalize: standard
  model: mlp
  algorithm: {kind: fedsgd, batch_size: 64, optimizer: sgd, lr: 0.8}
  evaluate_every: 1000
scheme: {kind: compressed, ratio: 0.1}
channel: {kind: rayleigh, snr_db: 10, coherence: round}
expect:
  accuracy: {min: 0.76}
