description: Carrier offset and phase noise leak energy between subcarriers; REED barely minds
extends: rayleigh
channel: {snr_db: 10}
impairments: {cfo_ppm: 0.1, phase_noise_hz: 20}
expect:
  mse: {tolerance: 0.02}
