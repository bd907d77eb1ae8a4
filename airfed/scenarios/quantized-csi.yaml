description: The sensors with two bits of feedback each, and the exact policy
extends: sensors
scheme: {policy: exact, csi_bits: 2}
expect:
  mse: {min: 0.0022, max: 0.0032, rounds: all}
