description: Learning from a noncoherent majority vote
extends: obda
scheme: fsk-vote
expect:
  accuracy: {min: 0.85}
