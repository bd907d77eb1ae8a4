description: Radio chains drift and break reciprocity, until channel inversion is recalibrated
rounds: 40
task: {kind: vectors, length: 2000}
scheme: inversion
drift: {chain_gain_db: 1, chain_phase_deg: 30, time: 2}
calibration: {interval: 5}
expect:
  nmse: {min: 0.105, max: 0.13, rounds: all}
