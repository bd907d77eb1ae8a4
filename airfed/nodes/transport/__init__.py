"""The control plane and the data plane: messages, sockets, keys and signs of life."""
