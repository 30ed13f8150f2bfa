"""The results of `sim replay`, for a person and as JSON."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from importlib.metadata import version
from typing import Any

import numpy as np

from sim.choosing.tradeoff import Tradeoff
from sim.recordings.recording import Dataset, duration_text
from sim.replay.scores import Comparison, Score, compare, geometric_mean, mean_bits, ratio
from sim.replay.setup import Setup, parameter_text
from sim.report.terminal import NOT_ATTACKED, tradeoff_text
from sim.report.wording import FLAT_LOAD_RATIO, bits_text

JSON_VERSION = 1


@dataclass
class PolicyResult:
    setup: Setup
    scores: list[Score] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)
    """Why each home that has no score has none."""

    @property
    def name(self) -> str:
        return self.setup.name

    def mean(self, figure: str) -> float:
        return float(np.mean([getattr(score, figure) for score in self.scores]))

    @property
    def bits_a_day(self) -> float | None:
        return mean_bits(self.scores)

    def typical(self, figure: str) -> float:
        """The geometric mean, in which a large home counts no more than a small one."""
        return geometric_mean([ratio(getattr(score, figure), 1.0) for score in self.scores])


@dataclass(frozen=True)
class Summary:
    dataset: Dataset
    tradeoff: Tradeoff | None
    results: Sequence[PolicyResult]
    """The policies asked for."""
    references: Sequence[PolicyResult] = ()
    """Policies run only to put the bill in context."""

    def comparisons(self) -> list[Comparison]:
        first, *others = self.results
        return [each for other in others if (each := compare(other.scores, first.scores, first.setup.seed))]

    def as_json(self) -> dict[str, Any]:
        setup = self.results[0].setup
        return {
            "version": JSON_VERSION,
            "loadveil": version("loadveil"),
            "input": self.dataset.summary(),
            "seed": setup.seed,
            "settings": self._settings(setup),
            "tradeoff": self.tradeoff and self.tradeoff.summary(),
            "policies": [_totals(result) for result in self.results],
            "references": [_totals(result) for result in self.references],
            "comparisons": [asdict(each) for each in self.comparisons()],
            "homes": [asdict(score) for result in self.results for score in result.scores],
            "failed": [
                {"meter_id": meter_id, "policy": result.name, "cause": cause}
                for result in self.results
                for meter_id, cause in result.failures.items()
            ],
        }

    def as_text(self) -> str:
        figures = "\n".join([*self._conditions(), "", *self._table(), *self._footnotes()])
        answers = tradeoff_text(self.tradeoff) if self.tradeoff else NOT_ATTACKED
        return "\n\n".join([self.dataset.describe(), answers, figures])

    def _intervals_s(self) -> list[int]:
        return sorted({self.results[0].setup.settings_for(home).interval_s for home in self.dataset.homes})

    def _settings(self, setup: Setup) -> Any:
        settings = asdict(replace(setup, parameters={}))
        del settings["own_policy"], settings["parameters"]
        settings |= settings.pop("settings")
        settings |= {"policy": [result.name for result in self.results], "interval_s": self._intervals_s()}
        return _plain(settings)

    def _conditions(self) -> Iterator[str]:
        setup = self.results[0].setup
        battery, intervals_s = setup.battery, self._intervals_s()
        ratings = " in, ".join(dict.fromkeys(f"{kw:g} kW" for kw in (battery.charge_kw, battery.discharge_kw)))
        yield f"Battery: {battery.capacity_kwh:g} kWh usable, {ratings}, {battery.efficiency:.0%} round trip"
        every = " or ".join(map(duration_text, intervals_s))
        if setup.devices:
            devices = " and ".join(setup.devices)
            yield f"Meter: read every {every}; the service's loop ran each second on an emulated {devices}"
        elif self._is_finer_than_meter():
            yield f"Meter: read every {every}; the target is re-decided within each interval and tracked row by row"
        else:
            yield f"Meter: read every {every}; one decision each, knowing its load (the paper's ideal timing)"
        if setup.warmup_days:
            yield f"Scores leave out the first {setup.warmup_days:g} days"

    def _is_finer_than_meter(self) -> bool:
        return min(home.step_s for home in self.dataset.homes) < max(self._intervals_s())

    def _table(self) -> Iterator[str]:
        shown = [result for result in (*self.results, *self.references) if result.name != "none"]
        none = next((result for result in (*self.results, *self.references) if result.name == "none"), None)
        first = self.results[0]
        rows = [
            ["", "no battery", *(result.name for result in shown)],
            ["Roughness, kWh²", f"{first.typical('roughness_before'):.4g}"],
            ["  against no battery", "1"],
            ["  row by row", "1"],
            ["Leak bound, bits a day", ""],
            ["Peak, kW", f"{first.mean('peak_kw_before'):.2f}"],
            ["Time at a battery limit", ""],
            ["Battery cycles", ""],
            ["Losses, kWh", ""],
            ["Yearly bill", f"{none.mean('yearly_bill'):,.0f}" if none and first.setup.settings.tariff else ""],
        ]
        for result in shown:
            cells = [
                f"{result.typical('roughness_after'):.4g}",
                _ratio_text(result.typical("roughness_ratio")),
                _ratio_text(result.typical("row_roughness_ratio")),
                bits_text(result.bits_a_day),
                f"{result.mean('peak_kw_after'):.2f}",
                f"{result.mean('share_at_limit'):.1%}",
                f"{result.mean('cycles'):.1f}",
                f"{result.mean('losses_kwh'):.1f}",
                f"{result.mean('yearly_bill'):,.0f}" if first.setup.settings.tariff else "",
            ]
            for row, cell in zip(rows[1:], cells, strict=True):
                row.append(cell)
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for label, *cells in rows:
            if any(cells) and (label != "  row by row" or self._is_finer_than_meter()):
                yield label.ljust(widths[0]) + "".join(map(str.rjust, cells, (width + 3 for width in widths[1:])))

    def _footnotes(self) -> Iterator[str]:
        yield ""
        yield "Roughness is the mean squared change between readings. A smooth meter can still give much away."
        if len(self.dataset.homes) > 1:
            yield "It is the geometric mean over homes; the other figures are means per home."
        if any(result.bits_a_day is not None for result in self.results):
            yield "The bound is the most that the readings tell of the load, on average. A car is outside it."
        if self.results[0].setup.settings.tariff:
            yield f"Bills with a battery include {self.results[0].setup.idle_w:g} W of idle loss."
        for each in self.comparisons():
            spread = f" (95%: {each.low:.3g} to {each.high:.3g}, {each.homes} homes)" if each.homes > 1 else ""
            yield f"{each.policy} is {each.ratio:.3g} times as rough as {each.baseline}{spread}."
        for result in self.results:
            if result.failures:
                yield f"{len(result.failures)} of {len(self.dataset.homes)} homes have no score under {result.name}."


def _ratio_text(ratio: float) -> str:
    return f"{ratio:.3g}" if ratio < FLAT_LOAD_RATIO else "load is flat"


def _totals(result: PolicyResult) -> dict[str, Any]:
    typical = ("roughness_before", "roughness_after", "roughness_ratio", "row_roughness_ratio")
    means = ("peak_kw_before", "peak_kw_after", "share_at_limit", "cycles", "losses_kwh", "curtailed_kwh")
    return {
        "policy": result.name,
        "parameters": _plain(dict(result.setup.parameters)),
        "homes": len(result.scores),
        **{figure: result.typical(figure) for figure in typical},
        **{figure: result.mean(figure) for figure in means},
        "bits_a_day": result.bits_a_day,
        "yearly_bill": result.mean("yearly_bill") if result.setup.settings.tariff else None,
    }


def _plain(value: Any) -> Any:
    """JSON has no infinity, which here means no limit. A price series is given by its length."""
    match value:
        case dict():
            return {key: _plain(each) for key, each in value.items()}
        case list() | tuple():
            return [_plain(each) for each in value]
        case np.ndarray():
            return {"count": len(value)}
        case float() if not math.isfinite(value):
            return None
        case float() | int() | str() | None:
            return value
    return parameter_text(value)
