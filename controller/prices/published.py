"""Prices as their source gives them, and what a home pays on top."""

import re
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Self

import numpy as np

from controller.core.tariff import PriceSeries
from controller.tables.words import concepts

CENTS = re.compile(r"(?i)(?<![^\W\d_])((c|p|rp|gr)\.? ?(/|per\b)|(ct|cents?|snt|pence|[øöo]re)(?![^\W\d_]))|¢")
WHOLESALE_ONLY = "these are wholesale prices, with no grid fee or tax, so cheap hours look cheaper than they are"


class PriceBasis(StrEnum):
    WHOLESALE = "wholesale"
    WITH_VAT = "with VAT"
    UNSTATED = "unstated"


@dataclass(frozen=True, kw_only=True)
class PublishedPrices(PriceSeries):
    """In whole money per kWh, whatever the source's `unit`."""

    feed: str = "a table"
    unit: str = ""
    basis: PriceBasis = PriceBasis.UNSTATED

    def plus(self, charge_per_kwh: float = 0.0, vat_percent: float = 0.0) -> PriceSeries:
        """VAT is due on the charge too, but not twice on a price that has it."""
        vat = 1 + vat_percent / 100
        price = self.price * (1 if self.basis is PriceBasis.WITH_VAT else vat) + charge_per_kwh * vat
        return PriceSeries(self.start_s, price, self.end_s)

    def after(self, older: PriceSeries) -> Self:
        """These prices, preceded by the older ones. Some feeds start at the present slot."""
        is_earlier = older.start_s < self.start_s[0]
        return replace(
            self,
            start_s=np.append(older.start_s[is_earlier], self.start_s),
            price=np.append(older.price[is_earlier], self.price),
            end_s=np.append(np.minimum(older.end_s[is_earlier], self.start_s[0]), self.end_s),
        )

    def between(self, since_s: float, until_s: float) -> Self:
        is_kept = (self.end_s > since_s) & (self.start_s < until_s)
        return replace(self, start_s=self.start_s[is_kept], price=self.price[is_kept], end_s=self.end_s[is_kept])


def states_energy(text: str) -> bool:
    return bool(concepts(text) & {"kWh", "MWh"})


def to_money_per_kwh(unit: str) -> float:
    """The factor from a unit such as `EUR/MWh` or `ct/kWh`."""
    return (1e-3 if "MWh" in concepts(unit) else 1.0) * (0.01 if CENTS.search(unit) else 1.0)
