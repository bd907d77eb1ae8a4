"""The model of the run in ``constants``."""

import torch
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("offset", torch.linspace(0, 1, 64))
        self.unused = nn.Linear(4, 3)
        self.hidden = nn.Linear(64, 4)
        self.frozen = nn.BatchNorm1d(4).eval()
        self.norm = nn.BatchNorm1d(4)
        self.head = nn.Linear(4, 10)

    def forward(self, images):
        return self.head(self.norm(self.frozen(self.hidden(images.flatten(1) - self.offset))))


def build():
    return Net()
