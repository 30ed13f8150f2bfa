"""The joint problem as a sparse quadratic programme, for convex requirements.

The variables are the running totals, less the present one: the first is shared, and each forecast has its own for
the later steps. In those, a battery's matrices are banded. The matrices come from probing each requirement once with
unit steps; each decision then only updates vectors.
"""

from collections.abc import Sequence

import numpy as np
import piqp
from scipy import sparse

from controller.core.framework.problem import Past, Problem
from controller.core.framework.requirements import Path, Requirement
from models.arrays import Floats

TIE_BREAK = 1e-9
"""A trace of curvature, so that the optimum is unique whatever the requirements leave free."""


class ExactSolver:
    def __init__(self, problem: Problem, weights: Floats, steps: int) -> None:
        self._problem = problem
        self._steps = steps
        self._columns = np.zeros((len(weights), steps), dtype=int)
        self._columns[:, 1:] = 1 + np.arange(len(weights) * (steps - 1)).reshape(len(weights), steps - 1)
        variables = self._columns.max() + 1

        soft = sparse.vstack([self._matrix(each) for each in problem.soft])
        row_weights = np.concatenate([each.weight * np.repeat(weights, steps) for each in problem.soft])
        self._gradient = (2 * soft.T @ sparse.diags_array(row_weights)).tocsr()
        hessian = self._gradient @ soft + TIE_BREAK * sparse.eye_array(variables)

        # Requirements that are the same row but for its sign, such as both ratings, become one two-sided row.
        strict = sparse.vstack([self._matrix(each) for each in problem.strict] or [soft[:0]]).tocsr()
        self._rows = _DistinctRows(strict)
        self._solver = piqp.SparseSolver()
        self._solver.settings.eps_abs = self._solver.settings.eps_duality_gap_abs = 1e-7
        self._solver.setup(
            P=sparse.csc_matrix(hessian).sorted_indices(),
            c=np.zeros(variables),
            **self._rows.setup(np.zeros(strict.shape[0])),
        )

    def solve(self, past: Past, records: Floats) -> float:
        return self.solve_for(self.vectors(past, records))

    def vectors(self, past: Past, records: Floats) -> dict[str, Floats]:
        """The parts of the programme that change from one decision to the next."""
        idle = past.continued(records, np.zeros(self._steps))
        bounds = self._rows.bounds(self._offsets(self._problem.strict, idle))
        return {"c": self._gradient @ self._offsets(self._problem.soft, idle), **bounds}

    def solve_for(self, vectors: dict[str, Floats]) -> float:
        self._solver.update(**vectors)
        return float(self._solver.result.x[0]) if self._solver.solve() == piqp.PIQP_SOLVED else np.nan

    def _offsets(self, requirements: Sequence[Requirement], path: Path) -> Floats:
        return np.array([each.function(path)[:, -self._steps :] for each in requirements]).ravel()

    def _matrix(self, requirement: Requirement) -> sparse.csr_array:
        """How the requirement's value at each step of each forecast depends on the variables."""
        steps = self._steps
        unit_totals = np.vstack([np.zeros(steps), np.eye(steps)])
        probes = self._problem.beginning(0.0, 0.0).continued(np.zeros(steps), np.diff(unit_totals, prepend=0.0))
        values = requirement.function(probes)[:, -steps:]
        block = sparse.coo_array((values[1:] - values[0]).T.round(12))
        forecasts = len(self._columns)
        rows = block.row + steps * np.arange(forecasts)[:, None]
        entries = np.tile(block.data, forecasts), (rows.ravel(), self._columns[:, block.col].ravel())
        return sparse.csr_array(entries, shape=(forecasts * steps, self._columns.max() + 1))


class _DistinctRows:
    """Turns `matrix @ z + offsets >= 0` into the fewest two-sided rows and bounds on single variables."""

    def __init__(self, matrix: sparse.csr_array) -> None:
        variables = matrix.shape[1]
        places: dict[tuple[tuple[int, float], ...], int] = {((i, 1.0),): i for i in range(variables)}
        self._place, self._factor = np.zeros(matrix.shape[0], dtype=int), np.zeros(matrix.shape[0])
        for row in range(matrix.shape[0]):
            span = slice(matrix.indptr[row], matrix.indptr[row + 1])
            if span.start < span.stop:
                self._factor[row] = matrix.data[span][0]
                key = tuple(zip(matrix.indices[span].tolist(), matrix.data[span] / self._factor[row], strict=True))
                self._place[row] = places.setdefault(key, len(places))
        entries = [(row - variables, *entry) for key, row in places.items() if row >= variables for entry in key]
        rows, columns, values = np.array(entries).reshape(-1, 3).T
        self._general = sparse.csc_matrix((values, (rows, columns)), shape=(len(places) - variables, variables))
        self._lower, self._upper = np.flatnonzero(self._factor > 0), np.flatnonzero(self._factor < 0)

    def setup(self, offsets: Floats) -> dict[str, object]:
        return {"G": self._general, **self.bounds(offsets)}

    def bounds(self, offsets: Floats) -> dict[str, Floats]:
        general, variables = self._general.shape
        low, high = np.full(variables + general, -np.inf), np.full(variables + general, np.inf)
        np.maximum.at(low, self._place[self._lower], -offsets[self._lower] / self._factor[self._lower])
        np.minimum.at(high, self._place[self._upper], -offsets[self._upper] / self._factor[self._upper])
        return {"x_l": low[:variables], "x_u": high[:variables], "h_l": low[variables:], "h_u": high[variables:]}
