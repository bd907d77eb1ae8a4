"""Data, models, losses and metrics as users might write them."""

from types import SimpleNamespace

import numpy as np
import torch
from torch import nn
from torch.utils.data import IterableDataset, TensorDataset, random_split

import airfed

VOCABULARY = 20


def quartic(outputs, targets):
    return ((outputs - targets) ** 4).mean()


def smoothed(logits, labels):
    return nn.functional.cross_entropy(logits, labels, label_smoothing=0.2)


def unreduced(outputs, targets):
    return (outputs - targets) ** 2


def worst(outputs, targets):
    return outputs.sub_(targets).abs().max()


def energy(outputs, targets):
    return 0.0


class Lookup(nn.Module):
    """It takes only integers."""

    def __init__(self, shape, classes):
        super().__init__()
        self.table = nn.Embedding(VOCABULARY, classes)

    def forward(self, tokens):
        return self.table(tokens).flatten(1, -2).mean(1)


class Sparse(Lookup):
    def __init__(self, shape, classes):
        super().__init__(shape, classes)
        self.table.sparse = True


class Casting(Lookup):
    def forward(self, tokens):
        return super().forward(tokens.long())


class Rounding(Lookup):
    def forward(self, tokens):
        return super().forward(torch.cat(tokens.split(1, 1), 1).round().to(torch.int32))


class Comparing(Lookup):
    def forward(self, tokens):
        return (tokens[..., None] == torch.arange(VOCABULARY)).float().mean(1) @ self.table.weight


class Mixed(Lookup):
    """It casts one column, and needs the others as floats."""

    def forward(self, inputs):
        return self.table(inputs[:, 0].long()) + inputs[:, 1:2] @ self.table.weight[:1]


class Tagger(Lookup):
    def forward(self, tokens):
        return self.table(tokens)


class Keywords(Lookup):
    def forward(self, ids, level):
        return SimpleNamespace(logits=super().forward(ids) * level[:, None])


class OneDictionary(Lookup):
    def forward(self, batch):
        return {"logits": super().forward(batch["ids"]) * batch["level"][:, None]}


class Pair(Lookup):
    def forward(self, inputs):
        return inputs, inputs


class Flat(nn.Linear):
    """It takes any type, and is built as `linear` is."""

    def __init__(self, shape, outputs):
        super().__init__(int(np.prod(shape)), outputs)

    def forward(self, inputs):
        return super().forward(inputs.flatten(1).float())


class Thresholded(Flat):
    def forward(self, inputs):
        return super().forward(inputs > 0.5)


class Recurrent(nn.Module):
    def __init__(self, shape, outputs):
        super().__init__()
        self.layer = nn.GRU(shape[-1], outputs, batch_first=True)

    def forward(self, sequences):
        return self.layer(sequences)[0][:, -1]


def convolution(shape, outputs):
    return nn.Sequential(nn.Conv2d(shape[0], outputs, shape[1:]), nn.Flatten())


def ten_logits():
    return nn.Linear(4, 10)


def ones(dtype):
    layer = nn.Linear(4, 1, bias=False, dtype=dtype)
    nn.init.ones_(layer.weight)
    return layer


def bfloat16():
    return ones(torch.bfloat16)


def float16():
    return ones(torch.float16)


def half_normalised():
    return nn.Sequential(nn.BatchNorm1d(4, momentum=0.001), nn.Linear(4, 1)).bfloat16()


def faint(outputs, targets):
    return 1e-8 * outputs.sum()


class Pretrained(nn.Module):
    """A million frozen values, a frozen table, statistics that change, and a head."""

    builds = 0
    calls = 0

    def __init__(self, shape, outputs):
        super().__init__()
        Pretrained.builds += 1
        self.backbone = nn.Embedding(2**17, 8).requires_grad_(False)
        self.register_buffer("table", torch.ones(8))
        self.norm = nn.BatchNorm1d(8, affine=False)
        self.head = nn.Linear(8, outputs)

    def forward(self, tokens):
        Pretrained.calls += 1
        return self.head(self.norm(self.backbone(tokens).mean(1) * self.table))


class ChangesLate(Pretrained):
    """One entry of its backbone changes, but only in a batch of 15."""

    def forward(self, tokens):
        if len(tokens) == 15:
            self.backbone.weight[1, 1] += 1
        return super().forward(tokens)


def token_arrays():
    random = np.random.default_rng(0)
    ids = random.integers(0, VOCABULARY, (60, 3))
    return ids, random.uniform(1, 2, 60).astype(np.float32), ids[:, 0] % 3


def named_arrays():
    ids, level, labels = token_arrays()
    inputs = {"ids": torch.tensor(ids), "level": level}
    return inputs, labels, inputs, labels


class Samples:
    """It has no base class, and each sample is one dictionary."""

    def __len__(self):
        return 60

    def __getitem__(self, index):
        ids, level, labels = token_arrays()
        return {"ids": ids[index].tolist(), "level": level[index], "label": "abc"[labels[index]]}


class Stream(IterableDataset):
    def __iter__(self):
        for ids, level, label in zip(*token_arrays(), strict=True):
            yield {"ids": ids, "level": level}, label


def named_data_sets():
    return Samples(), Samples()


def streams():
    return Stream(), Stream()


def random_halves():
    numbers = torch.arange(40)
    return random_split(TensorDataset(numbers[:, None].bfloat16(), numbers % 2), [30, 10])


class Alternate(airfed.Partition):
    offset: int = 0

    def split(self, labels, devices, random):
        return [list(range(device + self.offset, len(labels), devices)) for device in range(devices)]


def keras_linear(shape, outputs):
    import keras

    return keras.Sequential([keras.layers.Dense(outputs, kernel_initializer="ones", use_bias=False)])


def keras_bfloat16():
    import keras

    return keras.Sequential([keras.layers.Dense(1, kernel_initializer="ones", use_bias=False, dtype="bfloat16")])


def keras_lookup(shape, classes):
    import keras

    return keras.Sequential([keras.layers.Embedding(VOCABULARY, classes), keras.layers.GlobalAveragePooling1D()])


def keras_named(shape, classes):
    import keras

    inputs = {"ids": keras.Input(shape["ids"], dtype="int64", name="ids"), "level": keras.Input((), name="level")}
    logits = keras_lookup(shape, classes)(inputs["ids"]) * keras.ops.expand_dims(inputs["level"], 1)
    return keras.Model(inputs, {"logits": logits})


def double(shape, outputs):
    return nn.Linear(shape[0], outputs).double()


def keras_double(shape, outputs):
    import keras

    return keras.Sequential([keras.Input(shape, dtype="float64"), keras.layers.Dense(outputs, dtype="float64")])


class Halving(nn.Linear):
    """It changes its inputs in place."""

    def __init__(self, shape, outputs):
        super().__init__(shape[0], outputs)

    def forward(self, inputs):
        inputs /= 2
        return super().forward(inputs)
