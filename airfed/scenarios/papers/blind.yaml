description: The blind-transmitter paper's experiment, with 40 antennas (a minute; needs MNIST)
seed: 1
rounds: 800
devices: 20
antennas: 40
task:
  kind: learning
  dataset: mnist
  model: linear
  partition: {kind: sample, size: 1000}
  algorithm: {kind: fedsgd, optimizer: adam, lr: 0.001}
  evaluate_every: 10
scheme: {kind: blind, alpha: 1, alpha_slope: 0.001}
channel: {kind: rayleigh, noise_power: 20}
expect:
  accuracy: {min: 0.84}
  mse: {theory: true}
