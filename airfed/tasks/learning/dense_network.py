"""Steps of SGD on a plain stack of linear layers and ReLUs, without autograd, whose bookkeeping is a third of a step.

They call the kernels that autograd would, in its order, and so give its results bit for bit.
"""

import torch
from torch import Tensor, nn


class DenseNetwork:
    """It moves the parameters of a module that it `fits`."""

    def __init__(self, module: nn.Module) -> None:
        self.layers = [(layer.weight, layer.bias) for layer in module.children() if isinstance(layer, nn.Linear)]

    @staticmethod
    def fits(module: nn.Module) -> bool:
        """Whether it flattens each sample, has ReLUs between its linear layers, and does nothing else."""
        if type(module) is not nn.Sequential or any(map(_is_customised, module.modules())):
            return False
        depth = len(module) // 2
        if [type(layer) for layer in module] != [nn.Flatten, nn.Linear, *[nn.ReLU, nn.Linear] * (depth - 1)]:
            return False
        parameters = list(module.parameters())
        return (
            (module[0].start_dim, module[0].end_dim) == (1, -1)
            and len(parameters) == 2 * depth  # None is missing or tied.
            and all(own.requires_grad and own.dtype == torch.float32 and own.is_contiguous() for own in parameters)
        )

    def step(self, inputs: Tensor, labels: Tensor, lr: float) -> None:
        """On the cross-entropy of ``[samples]`` labels."""
        layers = [(weight.data, bias.data) for weight, bias in self.layers]
        layer_inputs = [inputs.flatten(1)]
        for weight, bias in layers[:-1]:
            layer_inputs.append(nn.functional.linear(layer_inputs[-1], weight, bias).relu_())
        slopes = _cross_entropy_slopes(nn.functional.linear(layer_inputs[-1], *layers[-1]), labels)
        for weight, bias in reversed(layers):
            layer_input = layer_inputs.pop()
            gradients = (slopes.t().mm(layer_input), slopes.sum(0))
            if layer_inputs:
                slopes = torch.ops.aten.threshold_backward.default(slopes.mm(weight), layer_input, 0)
            torch._foreach_add_((weight, bias), gradients, alpha=-lr)


def _cross_entropy_slopes(logits: Tensor, labels: Tensor) -> Tensor:
    """The mean loss's derivative by each logit."""
    log_probabilities = logits.log_softmax(1)
    slopes = torch.zeros_like(logits).scatter_(1, labels.unsqueeze(1), -1 / len(labels))
    return torch._log_softmax_backward_data(slopes, log_probabilities, 1, logits.dtype)


def _is_customised(layer: nn.Module) -> bool:
    """As by pruning, weight normalisation or a hook of the user's."""
    hooks = [layer._forward_pre_hooks, layer._forward_hooks, layer._backward_pre_hooks, layer._backward_hooks]
    hooks += [parameter._backward_hooks or {} for parameter in layer.parameters(recurse=False)]
    return any(hooks) or "forward" in vars(layer)
