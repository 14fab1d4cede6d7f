"""Writes a fine-tuned BERT as an ONNX graph with 8-bit weights.

ONNX Runtime's usual int8 takes one activation scale from a whole batch, so a score would depend on the comments that
happened to be read with it. Here the scales are fixed, from the ranges seen on training texts.

`torch.onnx.export` with `quantize_static` fixes them too, but its graph takes 1.5 times as long and has nearly three
times the rounding error, so this one is built by hand.

The graph's input is a batch of "chunks", which are short runs of word pieces (the tokenizer's units).
"""

from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

_RUNTIME = "com.microsoft"  # The domain of ONNX Runtime's own operators.
Arrays = dict[str, NDArray[np.float32]]


class _Graph:
    """An instance is an ONNX graph that is being built. Its methods add nodes, and return their outputs' names."""

    def __init__(self, weights: Arrays, ranges: Arrays, heads: int, epsilon: float) -> None:
        self.weights = weights
        self.ranges = ranges
        self.heads = heads
        self.epsilon = epsilon
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def op(self, kind: str, *inputs: str | NDArray[Any], domain: str = "", **attributes: Any) -> str:
        """Adds a node, and returns the name of its output. An input is such a name, or a constant."""
        names = []
        for value in inputs:
            if isinstance(value, str):
                names.append(value)
            else:
                name = f"constant{len(self.constants)}"
                self.constants.append(numpy_helper.from_array(value, name))
                names.append(name)
        output = f"node{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, names, [output], domain=domain, **attributes))
        return output

    def embeddings(self, pieces: str) -> str:
        """Adds BERT's embedding layer, with the word embeddings in 8 bits."""
        int8_weights, scales = _quantised(self.weights["embeddings.word_embeddings.weight"], largest=127)
        unscaled_words = self.op("Cast", self.op("Gather", int8_weights, pieces), to=TensorProto.FLOAT)
        words = self.op("Mul", unscaled_words, self.op("Gather", scales[:, None], pieces))
        token_type = self.weights["embeddings.token_type_embeddings.weight"][0]
        position_table = self.weights["embeddings.position_embeddings.weight"] + token_type
        length = self.op("Shape", pieces, start=1)
        positions = self.op("Slice", position_table, np.array([0]), length)
        return self.layer_norm(self.op("Add", words, positions), "embeddings.LayerNorm")

    def encoder_layer(self, hidden: str, name: str, first_piece_only: bool) -> str:
        """Adds one transformer layer. With `first_piece_only`, it computes an output for each chunk's first piece."""
        query, key, value = (f"{name}.attention.self.{part}" for part in ("query", "key", "value"))
        if first_piece_only:
            all_pieces = hidden
            hidden = self.op("Slice", all_pieces, np.array([0]), np.array([1]), np.array([1]))  # Start, end and axis.
            (queries,) = self.linear_layers(hidden, query)
            keys, values = self.linear_layers(all_pieces, key, value)
        else:
            queries, keys, values = self.linear_layers(hidden, query, key, value)
        attended = self.attention(queries, keys, values)
        hidden = self.residual_block(attended, hidden, f"{name}.attention.output")
        (widened,) = self.linear_layers(hidden, f"{name}.intermediate.dense")
        activated = self.op("Gelu", widened, domain=_RUNTIME)
        return self.residual_block(activated, hidden, f"{name}.output")

    def layer_norm(self, rows: str, name: str) -> str:
        """Adds a layer normalisation of `rows`, with the weight and bias of the layer `name`."""
        weight = self.weights[f"{name}.weight"]
        bias = self.weights[f"{name}.bias"]
        return self.op("LayerNormalization", rows, weight, bias, epsilon=self.epsilon)

    def residual_block(self, rows: str, residual: str, name: str) -> str:
        """Adds a linear layer on `rows`, the sum of its output and `residual`, and a layer norm."""
        (product,) = self.linear_layers(rows, f"{name}.dense")
        return self.layer_norm(self.op("Add", product, residual), f"{name}.LayerNorm")

    def linear_layers(self, rows: str, *names: str) -> list[str]:
        """Adds the named linear layers in 8 bits. They all take `rows` as their input, which is quantised once.

        A few input channels have far larger values than the rest. Scaling them down, and their weights up, splits the
        rounding error between inputs and weights (SmoothQuant, Xiao et al. 2023). Returns each layer's output.
        """
        weights = [self.weights[f"{name}.weight"] for name in names]
        low, high = self.ranges[names[0]]
        largest_input = np.maximum(-low, high).clip(1e-3)
        largest_weight = np.abs(np.vstack(weights)).max(axis=0).clip(1e-3)
        smoothing = np.sqrt(largest_input / largest_weight)
        least = min((low / smoothing).min(), 0)
        most = (high / smoothing).max()
        input_scale = np.array((most - least) / 255, np.float32)
        zero_point = np.array(np.rint(-least / input_scale), np.uint8)
        quantised_rows = self.op("QuantizeLinear", self.op("Mul", rows, 1 / smoothing), input_scale, zero_point)
        outputs = []
        for name, weight in zip(names, weights, strict=True):
            # With all 8 bits, a pair of products can overflow AVX2's 16-bit sums, and processors would disagree.
            int8_weights, weight_scales = _quantised(weight * smoothing, largest=63)
            output = self.op(
                "MatMulIntegerToFloat",
                quantised_rows,
                int8_weights.T.copy(),
                input_scale,
                weight_scales,
                zero_point,
                "",  # The weights have no zero point.
                self.weights[f"{name}.bias"],
                domain=_RUNTIME,
            )
            outputs.append(output)
        return outputs

    def attention(self, queries: str, keys: str, values: str) -> str:
        """Adds multi-head attention from plain operators, since ONNX Runtime's own is slower on short texts."""

        def by_head(rows: str) -> str:
            split = self.op("Reshape", rows, np.array([0, 0, self.heads, -1]))
            return self.op("Transpose", split, perm=[0, 2, 1, 3])

        width = self.weights["embeddings.position_embeddings.weight"].shape[1]
        scale = (self.heads / width) ** 0.5
        scores = self.op("FusedMatMul", by_head(queries), by_head(keys), domain=_RUNTIME, transB=1, alpha=scale)
        mixed = self.op("MatMul", self.op("Softmax", scores), by_head(values))
        return self.op("Reshape", self.op("Transpose", mixed, perm=[0, 2, 1, 3]), np.array([0, 0, -1]))


def _quantised(rows: NDArray[np.float32], largest: int) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Returns the rows as whole numbers from -`largest` to `largest`, and the scale that restores each row."""
    scales = np.abs(rows).max(axis=1).clip(1e-9) / np.float32(largest)
    return np.rint(rows / scales[:, None]).astype(np.int8), scales


def to_onnx(weights: Arrays, ranges: Arrays, heads: int, epsilon: float) -> bytes:
    """Returns a BERT with these weights as a serialised ONNX model.

    Its input `pieces` holds chunks of one length. Its outputs are the last layer's vector for the first piece, and the
    whole of the layer before. `ranges` holds, for each linear layer, the lowest and the highest input of each channel.
    """
    graph = _Graph(weights, ranges, heads, epsilon)
    layer_count = sum(name.endswith("query.weight") for name in weights)
    hidden = graph.embeddings("pieces")
    for number in range(layer_count - 1):
        hidden = graph.encoder_layer(hidden, f"encoder.layer.{number}", first_piece_only=False)
    # The classifier uses only the first piece's vector from the last layer, so that layer computes no other.
    first_piece = graph.encoder_layer(hidden, f"encoder.layer.{layer_count - 1}", first_piece_only=True)

    inputs = [helper.make_tensor_value_info("pieces", TensorProto.INT64, ["chunks", "length"])]
    outputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, [None] * 3) for name in (first_piece, hidden)]
    finished = helper.make_graph(graph.nodes, "encoder", inputs, outputs, graph.constants)
    versions = [helper.make_opsetid("", 17), helper.make_opsetid(_RUNTIME, 1)]
    return bytes(helper.make_model(finished, opset_imports=versions, ir_version=9).SerializeToString())
