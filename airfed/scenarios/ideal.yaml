description: FedAvg over the error-free link
extends: quickstart
scheme: ideal
expect:
  accuracy: {min: 0.92}
  mse: {max: 0, every: true}
