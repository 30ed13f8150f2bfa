"""Users' own requirements in the default policy. They see the remembered past and the present reading."""

from collections.abc import Sequence

import numpy as np

from controller.core.framework.requirements import Path, Requirement, Soft, Strict
from models.arrays import Bools, Floats, Math, Number
from models.steering import Position

GRID_POINTS = 65
BISECTIONS = 24


class UserRequirements:
    """A soft one is a cost in the search. A strict one narrows the readings that may be drawn."""

    def __init__(self, requirements: Sequence[Requirement], homes: int, xp: Math) -> None:
        self._soft = [each for each in requirements if isinstance(each, Soft)]
        self._strict = [each for each in requirements if isinstance(each, Strict)]
        self._past = np.full((2, homes, max(each.memory for each in requirements)), np.nan)
        self._xp = xp

    def observe(self, load_kwh: Floats, grid_kwh: Floats) -> None:
        latest = np.array([load_kwh, grid_kwh - load_kwh])[..., None]
        known = np.isfinite(latest[1])
        np.copyto(self._past, latest, where=known & np.isnan(self._past))
        np.copyto(self._past, np.concatenate([self._past[..., 1:], latest], axis=-1), where=known)

    def cost(self, at: Position, reading: Number) -> Number:
        path = self._path(at, np.atleast_1d(reading))
        return sum((self._xp.number(each.cost(path)[..., -1]) for each in self._soft), 0.0)

    def narrowed(self, at: Position, course: Number) -> Position:
        """To the unbroken range of allowed readings that is nearest to `course`, or else to the least wrong one."""
        if not self._strict:
            return at
        grid = np.linspace(np.atleast_1d(at.lowest), np.atleast_1d(at.highest), GRID_POINTS)
        rows, points = np.arange(grid.shape[1]), np.arange(GRID_POINTS)[:, None]
        best = np.lexsort((np.abs(grid - course), self._violation(at, grid)), axis=0)[0]
        inside = self._least_wrong(
            at, grid[np.maximum(best - 1, 0), rows], grid[np.minimum(best + 1, GRID_POINTS - 1), rows], grid[best, rows]
        )
        broken: Bools = self._violation(at, grid) > 0
        below = np.where(broken & (grid < inside), points, 0).max(axis=0)
        above = np.where(broken & (grid > inside), points, GRID_POINTS - 1).min(axis=0)
        allowed, outside = np.array([inside, inside]), grid[[below, above], rows]
        for _ in range(BISECTIONS):
            middle = (allowed + outside) / 2
            holds = self._violation(at, middle) <= 0
            allowed, outside = np.where(holds, middle, allowed), np.where(holds, outside, middle)
        return at._replace(lowest=self._xp.number(allowed[0]), highest=self._xp.number(allowed[1]))

    def _least_wrong(self, at: Position, low: Floats, high: Floats, best: Floats) -> Floats:
        """Look between two points of the grid, since a narrow range may lie there."""
        finer = np.vstack([best, np.linspace(low, high, GRID_POINTS)])
        found: Floats = finer[self._violation(at, finer).argmin(axis=0), np.arange(len(best))]
        return found

    def _violation(self, at: Position, readings: Floats) -> Floats:
        path = self._path(at, readings)
        violation: Floats = np.sum([np.maximum(each.violation(path)[..., -1], 0.0) for each in self._strict], axis=0)
        return violation

    def _path(self, at: Position, readings: Floats) -> Path:
        """`readings` is (..., homes). A home with no past is taken to have always drawn its present load."""
        x, a = np.empty((2, *readings.shape, self._past.shape[-1] + 1))
        x[..., -1], a[..., -1] = at.load, readings - at.load
        x[..., :-1], a[..., :-1] = (
            np.where(np.isnan(self._past[0]), x[..., -1:], self._past[0]),
            np.nan_to_num(self._past[1]),
        )
        return Path(x, a, a.cumsum(axis=-1) + (at.stored - a[..., :-1].sum(axis=-1))[..., None])
