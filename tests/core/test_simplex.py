import numpy as np
import pytest

from controller.core.simplex import minimise, minimise_each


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


@pytest.mark.parametrize("iterations", [1, 3, 12])
def test_the_batch_takes_the_same_steps_as_one_problem_at_a_time(iterations):
    centres, first, second = np.random.default_rng(0).normal(0, 3, (3, 200))

    def bumpy(x, centre):
        return (x - centre) ** 2 + 2 * np.sin(5 * x)

    together = minimise_each(lambda x: bumpy(x, centres), first, second, iterations)
    alone = [
        minimise(lambda points, centre=centre: bumpy(points[:, 0], centre), np.array([[a], [b]]), iterations)[0]
        for centre, a, b in zip(centres, first, second, strict=True)
    ]
    assert together == pytest.approx(alone)
