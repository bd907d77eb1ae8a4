description: The model goes over the air too, and each device trains from its own noisy copy
extends: quickstart
rounds: 15
downlink: {kind: analog}
expect:
  accuracy: {min: 0.88}
  downlink_mse: {min: 3.0e-3, max: 7.0e-3, rounds: all}
