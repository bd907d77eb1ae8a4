description: The sensors' geometric mean
extends: sensors
task: {function: geometric-mean, mean: 20, std: 2}
expect:
  mse: {theory: false, max: 0.005, rounds: all}
