description: Channel inversion on Rician fading
extends: awgn
channel: {kind: rician, k_factor_db: 6, snr_db: 20}
expect:
  nmse: {min: 0.01, max: 0.03}
