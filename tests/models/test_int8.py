import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from models import quantize
from models.int8 import Int8Model
from models.networks import SHIPPED
from models.quantize import ExportError, Layer, activations, export_int8

RNG = np.random.default_rng(0)
LAYERS = [Layer(RNG.normal(0, a**-0.5, (a, b)), RNG.normal(0, 1, b)) for a, b in [(20, 16), (16, 16), (16, 3)]]
SAMPLES = RNG.normal(size=(500, 20))


def test_int8_follows_float_on_new_inputs_whatever_the_batch():
    model, inputs = Int8Model(export_int8(LAYERS, SAMPLES)), RNG.normal(0, 0.8, (50, 20))
    together = model(inputs)
    assert together == pytest.approx(activations(LAYERS, inputs)[-1], abs=0.1)
    assert np.array_equal(together, np.vstack([model(row[None]) for row in inputs]))


def test_an_export_that_computes_something_else_is_refused(monkeypatch):
    write = quantize._flatbuffer
    monkeypatch.setattr(quantize, "_flatbuffer", lambda layers, grids: write([Layer(w, -b) for w, b in layers], grids))
    with pytest.raises(ExportError):
        export_int8(LAYERS, SAMPLES)


def test_exported_and_shipped_models_hold_integers_only():
    shipped = [path.read_bytes() for path in SHIPPED.glob("*.tflite")]
    assert len(shipped) >= 2
    for content in [export_int8(LAYERS, SAMPLES), *shipped]:
        assert {tensor["dtype"] for tensor in Interpreter(model_content=content).get_tensor_details()} == {
            np.int8,
            np.int32,
        }
