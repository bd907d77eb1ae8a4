description: Ten 23 dBm devices in a 300 m cell, with the path loss of a 3GPP macrocell
rounds: 40
task: {kind: vectors, length: 2000}
scheme: inversion
link_budget: {tx_power_dbm: 23, noise_figure_db: 7}
placement: {kind: disc, radius: 300}
channel:
  kind: rayleigh
  path_loss: {reference: 1000, reference_loss_db: 128.1, exponent: 3.76}
expect:
  mse: {theory: true}
  joules: {max: 1.0e-3, rounds: all}
