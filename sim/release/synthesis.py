"""A synthetic copy of a labelled table: shift each class, estimate its density, and resample it (Pozi et al.)."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from controller.errors import InputError
from models.arrays import Bools, Floats, Ints
from sim.release.density import draw_independent, draw_joint

Estimate = Callable[[Floats, Bools, int, np.random.Generator], Floats]
ESTIMATES: dict[str, Estimate] = {"joint": draw_joint, "independent": draw_independent}

CROWD = 5
"""So many records are no single person's: the smallest class that gets an estimate of its own."""
MOST_LEVELS = 20
"""A column with no more values than this gets none in between."""
SERIAL_SHARE = 0.9
FEWEST_TELLING_COLUMNS = 5
SMALLEST_BATCH = 200
BATCHES_PER_ESTIMATE = 20


@dataclass(frozen=True)
class Records:
    """A labelled table in numbers. `features` has a row per record, with text as codes and NaN for missing values."""

    features: Floats
    classes: Ints
    """Numbered from 0."""
    is_text: Bools
    decimals: Ints
    """Each column's precision."""

    def take(self, rows: Ints) -> "Records":
        return replace(self, features=self.features[rows], classes=self.classes[rows])


def class_shift(classes: Ints) -> Floats:
    """The paper's z: log10(2.00001) for the first class, log10(2.00002) for the second, and so on."""
    return np.log10(2 + (classes + 1) * 1e-5)


def shift(records: Records) -> Records:
    """The paper's Algorithm 1. Numbers shrink to 0.3 of their size, so they get one more decimal."""
    factors = np.where(records.is_text, 1, class_shift(records.classes)[:, np.newaxis])
    decimals = records.decimals + ~records.is_text
    return replace(records, features=_round(records.features * factors, decimals), decimals=decimals)


def synthesise(real: Records, estimate: Estimate, rng: np.random.Generator) -> Records:
    """As many records of each class as `real` has, in random order, none of them a copy of anyone's record."""
    sampler = _Sampler(real, rng)
    classes = rng.permutation(real.classes)
    features = np.empty(real.features.shape)
    for label in np.unique(classes):
        members = real.features[real.classes == label]
        own = [(estimate, members)] if len(members) >= CROWD else []
        sources = [*own, (estimate, real.features), (draw_independent, real.features)]
        features[classes == label] = sampler.draw(sources, len(members))
    return replace(real, features=features, classes=classes)


def row_keys(features: Floats) -> list[bytes]:
    """Equal for equal rows, missing values and negative zeros included."""
    return [row.tobytes() for row in np.where(np.isnan(features), math.inf, features + 0.0)]


class _Sampler:
    """Draws records with the real table's ranges and precision, and throws away the copies."""

    def __init__(self, real: Records, rng: np.random.Generator) -> None:
        self.rng = rng
        self.decimals = real.decimals
        self.lowest, self.highest = np.fmin.reduce(real.features), np.fmax.reduce(real.features)
        self.discrete = real.is_text | (_levels(real.features) <= min(MOST_LEVELS, len(real.features) / CROWD))
        self.filter = _CopyFilter(real)

    def draw(self, sources: list[tuple[Estimate, Floats]], count: int) -> Floats:
        """`count` records from the first estimate; the later ones step in if it yields little but copies."""
        kept: list[Floats] = []
        for estimate, records in sources:
            for _ in range(BATCHES_PER_ESTIMATE):
                batch = estimate(records, self.discrete, max(count, SMALLEST_BATCH), self.rng)
                batch = _round(batch.clip(self.lowest, self.highest), self.decimals)
                kept.append(self.filter.without_copies(batch))
                if sum(map(len, kept)) >= count:
                    return np.concatenate(kept)[:count]
        raise InputError("the columns allow so few different rows that every synthetic one would be a real record")


class _CopyFilter:
    """Knows the rows that must not be published.

    The label is not compared: to forbid a row in one class alone would write the label into the others.
    """

    def __init__(self, real: Records) -> None:
        features = _round(real.features, real.decimals)
        # A row that differs only in what may be a serial number is still a copy.
        not_serial = (real.decimals > 0) | (_levels(features) < SERIAL_SHARE * len(features))
        telling = not_serial.sum() >= FEWEST_TELLING_COLUMNS and not _mostly_crowds(features[:, not_serial])
        self._compared = not_serial | (not telling)
        holders = Counter(row_keys(features[:, self._compared]))
        rare = {key for key, count in holders.items() if count < CROWD}
        self._forbidden = rare if _mostly_crowds(features) else set(holders)

    def without_copies(self, batch: Floats) -> Floats:
        return batch[[key not in self._forbidden for key in row_keys(batch[:, self._compared])]]


def _mostly_crowds(features: Floats) -> bool:
    """Whether most records share their row with a crowd, as in a table of a few yes/no columns.

    There the real rows are about all that can occur, and only the rare ones describe a person.
    """
    return sum(count for count in Counter(row_keys(features)).values() if count >= CROWD) > len(features) / 2


def _levels(features: Floats) -> Ints:
    return np.array([len(np.unique(column)) for column in features.T])


def _round(features: Floats, decimals: Ints) -> Floats:
    scale = 10.0**decimals
    return np.asarray(np.rint(features * scale) / scale + 0.0)
