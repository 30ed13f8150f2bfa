"""Runs a full-int8 `.tflite` model on LiteRT."""

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from models.arrays import Floats, clamp


class Int8Model:
    """Floats in, floats out. The arithmetic between is in integers, so no row's result depends on the batch."""

    def __init__(self, content: bytes) -> None:
        self._interpreter = Interpreter(model_content=content, num_threads=1)
        (inputs,), (outputs,) = self._interpreter.get_input_details(), self._interpreter.get_output_details()
        self._input, self._output = inputs["index"], outputs["index"]
        self._input_scale, self._input_zero = inputs["quantization"]
        scale, zero_point = outputs["quantization"]
        self._output_values = (np.r_[0:128, -128:0] - zero_point) * scale  # indexed by the signed code
        self._rows = 0

    def __call__(self, inputs: Floats) -> Floats:
        interpreter = self._interpreter
        if len(inputs) != self._rows:
            interpreter.resize_tensor_input(self._input, inputs.shape)
            interpreter.allocate_tensors()
            self._rows = len(inputs)
        codes = clamp(np.rint(inputs / self._input_scale) + self._input_zero, -128.0, 127.0)
        interpreter.set_tensor(self._input, codes.astype(np.int8))
        interpreter.invoke()
        outputs: Floats = self._output_values.take(interpreter.get_tensor(self._output))
        return outputs
