"""Makes a BERT cheaper to run, by removing the feed-forward neurons that the others can best replace."""

import torch

DAMPING = 0.01  # This share of the mean variance is added to the covariance's diagonal, so that it can be inverted.


def prune(widening: torch.nn.Linear, narrowing: torch.nn.Linear, activations: torch.Tensor, width: int) -> None:
    """Removes hidden neurons from a feed-forward block, in place, until `width` are left.

    `widening` and `narrowing` are the block's first and second linear layer. `activations` are sample inputs of
    `narrowing`, with a row for each token and a column for each neuron. Each step removes the neuron whose removal adds
    the least squared error, and refits the others (the Optimal Brain Surgeon of Hassibi and Stork 1993).
    """
    mean = activations.mean(dim=0).double()
    covariance = activations.T.cov().double()
    damping = (DAMPING * covariance.diagonal().mean()).expand(len(mean)).diag()
    inverse_covariance = torch.linalg.inv(covariance + damping)
    original_weights = narrowing.weight.detach().double()
    weights = original_weights.clone()
    kept = torch.ones_like(mean, dtype=torch.bool)
    for _ in range(len(mean) - width):
        added_errors = weights.square().sum(dim=0) / inverse_covariance.diagonal()
        neuron = torch.where(kept, added_errors, torch.inf).argmin()
        compensation = inverse_covariance[neuron] / inverse_covariance[neuron, neuron]
        # These rank-one updates zero the neuron's column in both matrices, and adjust the other columns to make up.
        weights.addr_(weights[:, neuron].clone(), compensation, alpha=-1)
        inverse_covariance.addr_(inverse_covariance[:, neuron].clone(), compensation, alpha=-1)
        kept[neuron] = False
    _set_parameters(widening, widening.weight[kept], widening.bias[kept])
    # The new bias keeps the layer's mean output as it was.
    _set_parameters(narrowing, weights[:, kept], narrowing.bias + (original_weights - weights) @ mean)


def _set_parameters(layer: torch.nn.Linear, weight: torch.Tensor, bias: torch.Tensor) -> None:
    layer.weight = torch.nn.Parameter(weight.detach().float())
    layer.bias = torch.nn.Parameter(bias.detach().float())
