"""Runs a full-int8 `.tflite` model on LiteRT."""

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from models.arrays import Floats, clamp


class Int8Model:
    """Floats in, floats out. The arithmetic between is in integers, so no row's result depends on the batch."""

    def __init__(self, content: bytes) -> None:
        self._interpreter = Interpreter(model_content=content, num_threads=1)
        (inputs,), (outputs,) = self._interpreter.get_input_details(), self._interpreter.get_output_details()
        self._input = inputs["index"]
        self._input_view, self._output_view = (self._interpreter.tensor(each["index"]) for each in (inputs, outputs))
        # NumPy converts a plain number again in each call.
        self._scale, self._zero, *self._code_range = (
            np.array(each, np.float32) for each in (*inputs["quantization"], -128, 127)
        )
        scale, zero_point = outputs["quantization"]
        self._output_values = (np.r_[0:128, -128:0] - zero_point) * scale  # indexed by the signed code
        self._rows = 0

    def __call__(self, inputs: Floats) -> Floats:
        interpreter = self._interpreter
        if len(inputs) != self._rows:
            interpreter.resize_tensor_input(self._input, inputs.shape)
            interpreter.allocate_tensors()
            self._rows = len(inputs)
        self._input_view()[:] = clamp(np.rint(inputs / self._scale) + self._zero, *self._code_range)
        interpreter.invoke()
        outputs: Floats = self._output_values.take(self._output_view())
        return outputs
