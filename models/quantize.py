"""Writes a multilayer perceptron as a full-int8 `.tflite` file, without TensorFlow."""

from collections.abc import Sequence
from typing import NamedTuple

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from models.arrays import Floats
from models.int8 import Int8Model

FULLY_CONNECTED_VERSION = 4
CLIPPED_SHARE = 1e-5
"""Of hidden activations. Covering the rarest ones would cost resolution for all the others."""


class Layer(NamedTuple):
    weights: Floats
    """(inputs, outputs)"""
    bias: Floats


class ExportError(RuntimeError):
    """The int8 model does not compute what its float original does."""


class Quantization(NamedTuple):
    """An int8 tensor's meaning: `value = scale * (code - zero_point)`."""

    scale: float
    zero_point: int

    @classmethod
    def covering(cls, low: float, high: float) -> "Quantization":
        low, high = min(low, 0.0), max(high, 1e-6)
        scale = (high - low) / 255
        return cls(scale, round(-128 - low / scale))


def activations(layers: Sequence[Layer], inputs: Floats) -> list[Floats]:
    """The input and each layer's output in float. All layers but the last are rectified."""
    outputs = [inputs]
    for depth, (weights, bias) in enumerate(layers, 1):
        linear = outputs[-1] @ weights + bias
        outputs.append(linear * (linear > 0) if depth < len(layers) else linear)
    return outputs


def export_int8(layers: Sequence[Layer], samples: Floats, tolerance: float = 0.1, largest: float = np.inf) -> bytes:
    """Quantize to the ranges that `samples` reach, and check the result on them.

    A wrong scale loads without complaint and gives wrong numbers, hence the check. `tolerance` bounds the RMS error
    as a share of the outputs' RMS. Outputs stop at `largest` on either side of zero.
    """
    reached = activations(layers, samples)
    reached[-1] = reached[-1].clip(-largest, largest)
    hidden = [Quantization.covering(0.0, float(np.quantile(values, 1 - CLIPPED_SHARE))) for values in reached[1:-1]]
    first, last = (Quantization.covering(float(values.min()), float(values.max())) for values in (samples, reached[-1]))
    content = _flatbuffer(layers, [first, *hidden, last])
    error = np.sqrt(np.mean((Int8Model(content)(samples) - reached[-1]) ** 2))
    if not error <= tolerance * np.sqrt(np.mean(reached[-1] ** 2)) + last.scale:
        raise ExportError(f"the int8 model differs from its float original by {error:.3g} RMS")
    return content


def _flatbuffer(layers: Sequence[Layer], grids: Sequence[Quantization]) -> bytes:
    graph = schema.SubGraphT(tensors=[], operators=[])
    buffers = [schema.BufferT()]  # buffer 0 is empty by convention

    def tensor(shape: Sequence[int], scales: Floats, zero_point: int = 0, data: np.ndarray | None = None) -> int:
        quantization = schema.QuantizationParametersT(scale=scales.tolist(), zeroPoint=[zero_point] * len(scales))
        described = schema.TensorT(shape=list(shape), type=schema.TensorType.INT8, quantization=quantization)
        if data is None:
            described.shapeSignature = [-1, *shape[1:]]
        else:
            described.type, described.buffer = getattr(schema.TensorType, data.dtype.name.upper()), len(buffers)
            buffers.append(schema.BufferT(data=np.frombuffer(data.tobytes(), np.uint8)))
        graph.tensors.append(described)
        return len(graph.tensors) - 1

    def activation(width: int, grid: Quantization) -> int:
        return tensor([1, width], np.array([grid.scale]), grid.zero_point)

    flowing = activation(len(layers[0].weights), grids[0])
    graph.inputs = [flowing]
    for depth, (weights, bias) in enumerate(layers):
        weight_scales = np.maximum(np.abs(weights).max(axis=0), 1e-4) / 127
        bias_scales = weight_scales * grids[depth].scale
        inputs = [
            flowing,
            tensor(weights.T.shape, weight_scales, data=np.rint(weights / weight_scales).T.astype(np.int8)),
            tensor(bias.shape, bias_scales, data=np.rint(np.clip(bias / bias_scales, -2e9, 2e9)).astype("<i4")),
        ]
        flowing = activation(len(bias), grids[depth + 1])
        kinds = schema.ActivationFunctionType
        options = schema.FullyConnectedOptionsT(kinds.RELU if depth < len(layers) - 1 else kinds.NONE)
        graph.operators.append(
            schema.OperatorT(
                inputs=inputs,
                outputs=[flowing],
                builtinOptionsType=schema.BuiltinOptions.FullyConnectedOptions,
                builtinOptions=options,
            )
        )
    graph.outputs = [flowing]

    operator = schema.BuiltinOperator.FULLY_CONNECTED
    code = schema.OperatorCodeT(deprecatedBuiltinCode=operator, builtinCode=operator, version=FULLY_CONNECTED_VERSION)
    builder = flatbuffers.Builder()
    model = schema.ModelT(version=3, operatorCodes=[code], subgraphs=[graph], buffers=buffers)
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())
