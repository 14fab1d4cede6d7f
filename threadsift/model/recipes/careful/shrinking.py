"""Turns a fine-tuned network into the small form that a model stores: pruned, and as int8 ONNX."""

import numpy as np
import torch
from tokenizers import Tokenizer

from threadsift.model.recipes.careful.encoder import Chunks, TunedEncoder
from threadsift.model.recipes.careful.network import Network, inputs_of
from threadsift.model.recipes.careful.onnx_export import Arrays, to_onnx
from threadsift.model.recipes.careful.pruning import prune

KEPT_UNITS = 1 / 3  # The share of feed-forward neurons that pruning leaves.


def prune_network(network: Network, sample: list[Chunks], kept_share: float = KEPT_UNITS) -> None:
    """Prunes the network's feed-forward layers in place, going by their activations on `sample`.

    The last layer stays whole: it is computed only for the first token of each input, and so costs next to nothing.
    """
    layers = network.encoder.encoder.layer[:-1]
    inputs = inputs_of(network, [layer.output.dense for layer in layers], sample)
    width = int(kept_share * network.encoder.config.intermediate_size)
    for layer in layers:
        prune(layer.intermediate.dense, layer.output.dense, torch.cat(inputs.pop(layer.output.dense)), width)


def export(network: Network, tokenizer: Tokenizer, sample: list[Chunks]) -> TunedEncoder:
    """Returns the network as the arrays that a model stores, quantised for the activations that `sample` gives."""
    ranges = _input_ranges(network, sample)
    weights = {name: tensor.cpu().numpy() for name, tensor in network.encoder.state_dict().items()}
    positions = "embeddings.position_embeddings.weight"
    weights[positions] = weights[positions][network.first_position :]  # The ONNX graph counts positions from 0.
    config = network.encoder.config
    graph = to_onnx(weights, ranges, config.num_attention_heads, config.layer_norm_eps)
    tokenizer_json = tokenizer.to_str().encode()
    return TunedEncoder(np.frombuffer(graph, np.uint8), np.frombuffer(tokenizer_json, np.uint8), network.head_weights())


def _input_ranges(network: Network, sample: list[Chunks]) -> Arrays:
    """Returns, for each linear layer, the lowest and the highest input of each channel.

    Each is the mean of the batches' extremes. The overall extreme would waste most of the 8 bits on one outlier.
    """
    layers = {name: part for name, part in network.encoder.named_modules() if isinstance(part, torch.nn.Linear)}
    inputs = inputs_of(network, list(layers.values()), sample)
    ranges: Arrays = {}
    for name, layer in layers.items():
        extremes = [torch.stack(batch.aminmax(dim=0)).cpu().numpy() for batch in inputs[layer]]
        ranges[name] = np.mean(extremes, axis=0)
    return ranges
