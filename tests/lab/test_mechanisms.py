import math

import numpy as np
import pytest
from scipy import integrate, stats

from controller.errors import InputError
from sim.release.mechanisms import MECHANISMS, Mechanism, gaussian_sigma, random_source

DRAWS = 200_000


def draw(name, epsilon, sensitivity=3.0):
    return Mechanism(name, epsilon, sensitivity).protect(np.zeros(DRAWS), random_source(1)) / sensitivity


def assert_means(*samples_and_means):
    """Within four standard errors, which a true mean misses once in 16,000 times."""
    for samples, mean in samples_and_means:
        assert samples.mean() == pytest.approx(mean, abs=4 * stats.sem(samples))


@pytest.mark.parametrize("epsilon", [0.001, 0.5, 5])
def test_laplace_moments(epsilon):
    noise = draw("laplace", epsilon)
    assert_means((noise, 0), (np.abs(noise), 1 / epsilon), (noise**2, 2 / epsilon**2))


@pytest.mark.parametrize("epsilon", [0.001, 0.5, 5])
def test_staircase_moments(epsilon):
    decay, width = math.exp(-epsilon), 1 / (1 + math.exp(epsilon / 2))
    stair = np.arange(100_000.0)
    height = (1 - decay) / (2 * (width + decay * (1 - width))) * decay**stair
    inner, outer = (stair + width) ** 3 - stair**3, (stair + 1) ** 3 - (stair + width) ** 3
    noise = draw("staircase", epsilon)
    size, variance = math.exp(epsilon / 2) / math.expm1(epsilon), 2 / 3 * np.sum(height * (inner + decay * outer))
    assert_means((noise, 0), (np.abs(noise), size), (noise**2, variance))


@pytest.mark.parametrize("epsilon", [0.001, 0.5, 5])
def test_gaussian_moments(epsilon):
    noise = draw("gaussian", epsilon) / gaussian_sigma(epsilon, 1e-5)
    assert_means((noise, 0), (noise**2, 1), (noise**4, 3))


@pytest.mark.parametrize("epsilon", [0.001, 0.1, 1, 2, 10, 50])
def test_gaussian_spends_exactly_its_delta(epsilon):
    sigma = gaussian_sigma(epsilon, 1e-5)
    crossing = 0.5 + epsilon * sigma**2

    def excess(x):
        return stats.norm.pdf(x, 1, sigma) - math.exp(epsilon) * stats.norm.pdf(x, 0, sigma)

    assert integrate.quad(excess, crossing, crossing + 12 * sigma)[0] == pytest.approx(1e-5, rel=1e-4)


@pytest.mark.parametrize("name", ["laplace", "staircase"])
def test_no_output_tells_the_extreme_readings_apart_by_more_than_epsilon(name):
    mechanism, edges = Mechanism(name, 1.0, 1.0), np.linspace(-2, 3, 21)
    low, high = (
        np.histogram(mechanism.protect(np.full(DRAWS, reading), random_source(seed)), edges)[0]
        for seed, reading in enumerate([-50.0, 50.0])
    )
    standard_error = np.sqrt(1 / low + 1 / high).max()  # Of the log of a ratio of two counts.
    assert np.abs(np.log(low / high)).max() == pytest.approx(1.0, abs=4 * standard_error)


@pytest.mark.parametrize("name", MECHANISMS)
def test_inputs_are_clipped_and_gaps_kept(name):
    protected = Mechanism(name, 1e9, 2.0).protect(np.array([-1, 0.7, 9, np.nan]), random_source(None))
    np.testing.assert_allclose(protected, [0, 0.7, 2, np.nan], atol=1e-3)


def test_last_digits_do_not_depend_on_the_reading():
    mechanism = Mechanism("laplace", 1.0, 1.0)
    protected = mechanism.protect(np.full(1000, math.pi / 4), random_source(None))
    np.testing.assert_array_equal(protected, protected.round(mechanism.decimals))


def test_only_a_seed_repeats_the_noise():
    mechanism = Mechanism("laplace", 1.0, 1.0)
    first, second, third, fourth = (mechanism.noise(8, random_source(seed)) for seed in (0, 0, None, None))
    assert np.array_equal(first, second)
    assert not np.array_equal(third, fourth)


@pytest.mark.parametrize("value", [0, -1, math.nan, math.inf])
@pytest.mark.parametrize("name", ["epsilon", "sensitivity", "delta"])
def test_meaningless_parameters_are_refused(name, value):
    with pytest.raises(InputError, match=name):
        Mechanism("gaussian", **{"epsilon": 1, "sensitivity": 1, name: value})
