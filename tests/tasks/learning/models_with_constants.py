"""Models for the 8×8 digits in which training leaves something alone, or only seems to."""

import random

import numpy as np
import torch
from torch import nn


class Plain(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(64, 10)

    def forward(self, images):
        return self.head(self.features(images.flatten(1)))

    def features(self, x):
        return x


class Tables(Plain):
    def __init__(self):
        super().__init__()
        self.register_buffer("positions", torch.arange(64.0).sin() / 10)
        self.register_buffer("running_var", torch.linspace(0, 3, 64))
        self.register_buffer("precise", torch.tensor(0.1, dtype=torch.float64))
        self.register_buffer("missing", torch.tensor([torch.nan, -0.0]))

    def features(self, x):
        return (x + self.positions) / (self.running_var + 1).sqrt()


class Masked(Plain):
    def __init__(self):
        super().__init__()
        self.register_buffer("mask", torch.full((8, 8), -torch.inf).triu(1))

    def features(self, x):
        rows = x.view(-1, 8, 8)
        return ((rows @ rows.mT + self.mask).softmax(-1) @ rows).flatten(1)


class TrainedMask(Masked):
    def __init__(self):
        super().__init__()
        self.mask = nn.Parameter(self.mask)


class Normalised(Plain):
    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm1d(64)

    def features(self, x):
        return self.norm(x)


def frozen_by_eval():
    model = Normalised()
    model.norm.eval()
    return model


def frozen_by_momentum():
    model = Normalised()
    model.norm.momentum = 0.0
    return model


def wholly_in_eval():
    return Normalised().eval()


class FrozenByTrain(Normalised):
    def train(self, mode=True):
        super().train(mode)
        self.norm.eval()
        self.norm.requires_grad_(False)


class FrozenBatchNorm(Plain):
    def __init__(self):
        super().__init__()
        self.register_buffer("running_mean", torch.full((64,), 0.3))
        self.register_buffer("running_var", torch.full((64,), 0.7))

    def features(self, x):
        return nn.functional.batch_norm(x, self.running_mean, self.running_var)


class UnusedHead(Plain):
    def __init__(self):
        super().__init__()
        self.spare = nn.Linear(64, 5)


class NumpyProjection(Plain):
    def __init__(self):
        super().__init__()
        self.register_buffer("projection", torch.tensor(self.draw(), dtype=torch.float32) / 8)

    def draw(self):
        return np.random.randn(64, 64)

    def features(self, x):
        return x @ self.projection


class Unrepeatable(NumpyProjection):
    def draw(self):
        return np.random.default_rng().normal(size=(64, 64))


class Attribute(Plain):
    """Its constant is in no list of the module's tensors."""

    def __init__(self, seed=None):
        super().__init__()
        self.projection = torch.tensor(np.random.default_rng(seed).normal(size=(64, 64)) / 8).float()

    def features(self, x):
        return x @ self.projection


def seeded_attribute():
    return Attribute(seed=0)


def attribute_behind_zeros():
    model = Attribute()
    nn.init.zeros_(model.head.weight)
    return model


class DrawnAtFirstCall(Plain):
    order = None

    def features(self, x):
        if self.order is None:
            self.order = torch.randperm(64)
        return x[:, self.order]


class AlwaysDraws(Plain):
    def features(self, x):
        return nn.functional.dropout(x, 0.1) * random.uniform(0.5, 1.5) + np.random.normal(0, 0.1)


class OwnNoise(Plain):
    def features(self, x):
        return x + torch.tensor(np.random.default_rng().normal(0, 0.01, x.shape)).float()


class NoisyAttribute(Attribute):
    def features(self, x):
        return nn.functional.dropout(x, 0.5) @ self.projection


def unseeded_start():
    model = Plain()
    model.head.weight.data = torch.tensor(np.random.default_rng().normal(0, 0.1, (10, 64))).float()
    return model


class Tied(Tables):
    def __init__(self):
        super().__init__()
        self.first = nn.Linear(64, 64, bias=False)
        self.second = nn.Linear(64, 64, bias=False)
        self.second.weight = self.first.weight
        self.register_buffer("transposed", self.first.weight.detach().T)

    def features(self, x):
        return x + self.second(self.first(x)) @ self.transposed.clone()


class StochasticDepth(Plain):
    def __init__(self):
        super().__init__()
        self.block = nn.Linear(64, 64)

    def features(self, x):
        return x + self.block(x) if self.training and self.draw() < 0.1 else x

    def draw(self):
        return torch.rand(())


class PythonDepth(StochasticDepth):
    def draw(self):
        return random.random()


class ZeroGate(Plain):
    """The block's gradient is zero until the gate has moved."""

    def __init__(self):
        super().__init__()
        self.block = nn.Linear(64, 64)
        self.gate = nn.Parameter(torch.zeros(()))

    def features(self, x):
        return x + self.gate * self.block(x)


class Experts(nn.Module):
    """Over a perfect channel the router soon keeps to a few."""

    def __init__(self):
        super().__init__()
        self.router = nn.Linear(64, 16)
        self.experts = nn.ModuleList(nn.Linear(64, 10) for _ in range(16))

    def forward(self, images):
        x = images.flatten(1)
        share, chosen = self.router(x).softmax(1).max(1)
        logits = x.new_zeros(len(x), 10)
        for index in chosen.unique().tolist():
            logits[chosen == index] = self.experts[index](x[chosen == index])
        return logits * share[:, None]


class Reassigned(Plain):
    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.zeros(64))

    def features(self, x):
        if self.training:
            self.mean = 0.9 * self.mean + 0.1 * x.mean(0)
        return x - self.mean


class KeepsASample(Reassigned):
    def features(self, x):
        if self.training:
            self.mean = x[0]
        return x


class Teacher(Plain):
    def __init__(self):
        super().__init__()
        self.mean = nn.Parameter(torch.zeros(64), requires_grad=False)

    def features(self, x):
        if self.training:
            self.mean.data.lerp_(x.mean(0), 0.1)
        return x


class Late(Reassigned):
    """Its count of steps starts again in each round."""

    def __init__(self):
        super().__init__()
        self.register_buffer("steps", torch.tensor(0))

    def features(self, x):
        if self.training:
            self.steps += 1
        return super().features(x) if self.steps > 50 else x


class Surprise(Plain):
    """Trains more when a batch has 7 samples, which no batch of the trial has."""

    def __init__(self):
        super().__init__()
        self.register_buffer("seen", torch.zeros(()))
        self.extra = nn.Parameter(torch.zeros(64))

    def features(self, x):
        if self.training and len(x) == 7:
            self.seen += 1
            return x + self.extra
        return x


class Peak(Plain):
    def __init__(self):
        super().__init__()
        self.register_buffer("peak", torch.tensor(-torch.inf))

    def features(self, x):
        if self.training:
            self.peak = torch.maximum(self.peak, x.max())
        return x


class Growing(Reassigned):
    def features(self, x):
        if self.training:
            self.mean = torch.cat((self.mean, x[0]))
        return x


class Counted(Tables):
    steps = 0

    def features(self, x):
        if self.training:
            Counted.steps += 1
        return x


SHARED = Normalised()


def shared():
    return SHARED


def keras_attribute(seed=None):
    import keras

    class Projection(keras.layers.Layer):
        def __init__(self):
            super().__init__()
            self.matrix = np.random.default_rng(seed).normal(0, 0.1, (64, 64)).astype(np.float32)
            self.dropout = keras.layers.Dropout(0.5)

        def call(self, x):
            return keras.ops.matmul(self.dropout(x, training=True), self.matrix)

    return keras.Sequential([keras.layers.Flatten(), Projection(), keras.layers.Dense(10)])


def keras_seeded_attribute():
    return keras_attribute(seed=0)


def keras_frozen():
    import keras
    from keras import layers

    class Extras(layers.Layer):
        def build(self, shape):
            self.mask = self.add_weight(shape=(10,), initializer=keras.initializers.Constant(-np.inf), trainable=False)
            self.spare = self.add_weight(shape=(7,), name="spare")

        def call(self, x):
            return keras.ops.maximum(x, self.mask)

    scaling = layers.Normalization(axis=None)
    scaling.adapt(np.linspace(0, 1, 128, dtype=np.float32).reshape(2, 64))
    frozen = [scaling, layers.Dense(16, trainable=False), layers.BatchNormalization(trainable=False)]
    return keras.Sequential([layers.Flatten(), *frozen, layers.BatchNormalization(), layers.Dense(10), Extras()])
