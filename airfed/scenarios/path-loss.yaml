description: REED with unequal links from distance and shadowing
extends: rayleigh
channel:
  snr_db: 10
  path_loss: {distances: [40, 60, 80, 100, 120, 140, 160, 180, 200, 220], shadowing_db: 4}
