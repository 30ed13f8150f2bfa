import numpy as np
import pytest

from controller.core.simplex import minimise, minimise_line
from models.arrays import ARRAYS, FLOATS


def test_finds_the_bottom_of_rosenbrocks_valley():
    def rosenbrock(points):
        x, y = points.T
        return (1 - x) ** 2 + 100 * (y - x**2) ** 2

    assert minimise(rosenbrock, np.array([[-1.2, 1], [-1, 1], [-1.2, 1.2]]), 400) == pytest.approx([1, 1], abs=1e-5)


def test_shrinks_by_a_quarter():
    tried = []

    def needle(points):
        tried.append(points[:, 0].tolist())
        return np.where(points[:, 0] == 0, 0.0, 1.0)

    minimise(needle, np.array([[0.0], [1.0]]), 1)
    assert tried == [[0, 1], [-1, -2, -0.5, 0.5], [0, 0.25]]


def test_a_batch_of_lines_ends_where_each_would_alone():
    centres, first, second = np.random.default_rng(0).normal(0, 3, (3, 200))

    def bumpy(centre):
        return lambda x: (x - centre) ** 2 + 2 * np.sin(5 * x)

    together = minimise_line(bumpy(centres), first, second, 1e-7, ARRAYS)
    cases = list(zip(map(bumpy, centres), first, second, strict=True))
    assert together.tolist() == [minimise_line(*case, 1e-7, FLOATS) for case in cases]
    general = [minimise(lambda points, f=f: f(points[:, 0]), np.array([[a], [b]]), 60)[0] for f, a, b in cases]
    assert together == pytest.approx(general, abs=1e-5)
