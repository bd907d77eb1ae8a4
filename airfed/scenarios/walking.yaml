description: Devices walk through a small cell for five minutes, and are calibrated in every round
rounds: 30
round_interval: 10
task: {kind: vectors, length: 2000}
scheme: reed
link_budget: {tx_power_dbm: 10}
placement: {kind: disc, radius: 100, speed: 1.4}
calibration: {interval: 1}
expect:
  calibration_error_db: {max: 0.01, rounds: all}
  mse: {theory: true}
