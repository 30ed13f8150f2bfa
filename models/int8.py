"""Runs a full-int8 `.tflite` model on LiteRT."""

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from models.arrays import Floats, clamp


class Int8Model:
    """Floats in, floats out. The arithmetic between is in integers, so no row's result depends on the batch."""

    def __init__(self, content: bytes) -> None:
        self._interpreter = Interpreter(model_content=content, num_threads=1)
        (self._input,), (self._output,) = self._interpreter.get_input_details(), self._interpreter.get_output_details()
        self._rows = 0

    def __call__(self, inputs: Floats) -> Floats:
        interpreter = self._interpreter
        if len(inputs) != self._rows:
            interpreter.resize_tensor_input(self._input["index"], inputs.shape)
            interpreter.allocate_tensors()
            self._rows = len(inputs)
        scale, zero_point = self._input["quantization"]
        codes = clamp(np.rint(inputs / scale) + zero_point, -128, 127)
        interpreter.set_tensor(self._input["index"], codes.astype(np.int8))
        interpreter.invoke()
        scale, zero_point = self._output["quantization"]
        outputs: Floats = (interpreter.get_tensor(self._output["index"]) - float(zero_point)) * scale
        return outputs
