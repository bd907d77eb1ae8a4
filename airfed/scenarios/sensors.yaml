description: Twenty sensors with optimal power control on flat fading
rounds: 200
devices: 20
task: {kind: vectors, length: 32}
scheme: power-control
channel: {kind: rayleigh, noise_power: 0.01, coherence: round, frequency_correlation: 1}
expect:
  mse: {theory: true}
