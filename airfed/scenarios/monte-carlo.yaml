description: Ten thousand trials of twenty sensors with one value each, on symbols
extends: sensors
fidelity: symbol
trials: 10000
rounds: 1
task: {length: 1}
