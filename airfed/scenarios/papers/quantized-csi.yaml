description: The quantized-CSI paper's sensors, with its DQN (trains for about 20 s the first time)
seed: 1
rounds: 2000
devices: 20
task: {kind: vectors, length: 192}
scheme:
  kind: power-control
  policy: dqn
  csi_bits: 2
  power_levels: [
    0.1, 0.147368, 0.194737, 0.242105, 0.289474, 0.336842, 0.384211, 0.431579, 0.478947, 0.526316,
    0.573684, 0.621053, 0.668421, 0.715789, 0.763158, 0.810526, 0.857895, 0.905263, 0.952632, 1.0,
  ]
  eta_levels: [
    0.05, 0.152632, 0.255263, 0.357895, 0.460526, 0.563158, 0.665789, 0.768421, 0.871053, 0.973684,
    1.076316, 1.178947, 1.281579, 1.384211, 1.486842, 1.589474, 1.692105, 1.794737, 1.897368, 2.0,
  ]
channel: {kind: rayleigh, noise_power: 0.01, coherence: round, frequency_correlation: 1}
expect:
  mse: {theory: true, max: 0.0037, rounds: all}
