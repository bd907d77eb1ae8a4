description: Learning from a coherent one-bit majority vote
extends: quickstart
scheme: obda
task: {algorithm: {sign_step: 0.03}}
expect:
  accuracy: {min: 0.88}
