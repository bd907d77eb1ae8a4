description: Link powers drift, and REED is recalibrated over the air every fifth round
extends: rayleigh
scheme: {chips: 8}
channel: {snr_db: 10}
drift: {power_db: 4, time: 3}
calibration: {interval: 5}
expect:
  calibration_error_db: {min: 0.1, max: 0.6, rounds: all}
