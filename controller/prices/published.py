"""Prices as their source gives them, and what a home pays on top."""

import re
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from controller.core.tariff import PriceSeries
from controller.tables.words import concepts

CENTS = re.compile(r"(?i)(?<![^\W\d_])((c|p|rp|gr)\.? ?(/|per\b)|(ct|cents?|snt|pence|[øöo]re)(?![^\W\d_]))|¢")
WHOLESALE_ONLY = "these are wholesale prices, with no grid fee or tax, so cheap hours look cheaper than they are"


class Basis(StrEnum):
    WHOLESALE = "wholesale"
    WITH_VAT = "with VAT"
    UNSTATED = "unstated"


@dataclass(frozen=True, kw_only=True)
class Published(PriceSeries):
    """In whole money per kWh, whatever the source's `unit`."""

    feed: str = "a table"
    unit: str = ""
    basis: Basis = Basis.UNSTATED

    def plus(self, charge_per_kwh: float = 0.0, vat_percent: float = 0.0) -> PriceSeries:
        """VAT is due on the charge too, but not twice on a price that has it."""
        vat = 1 + vat_percent / 100
        price = self.price * (1 if self.basis is Basis.WITH_VAT else vat) + charge_per_kwh * vat
        return PriceSeries(self.start_s, price, self.end_s)

    def after(self, older: PriceSeries, history_s: float) -> "Published":
        """These prices, preceded by up to `history_s` of the older ones. Some feeds start at the present slot."""
        first_s = self.start_s[0]
        is_kept = (older.start_s < first_s) & (older.end_s > first_s - history_s)
        return Published(
            np.append(older.start_s[is_kept], self.start_s),
            np.append(older.price[is_kept], self.price),
            np.append(np.minimum(older.end_s[is_kept], first_s), self.end_s),
            feed=self.feed,
            unit=self.unit,
            basis=self.basis,
        )


def states_energy(text: str) -> bool:
    return bool(concepts(text) & {"kWh", "MWh"})


def to_money_per_kwh(unit: str) -> float:
    """The factor from a unit such as `EUR/MWh` or `ct/kWh`."""
    return (1e-3 if "MWh" in concepts(unit) else 1.0) * (0.01 if CENTS.search(unit) else 1.0)
