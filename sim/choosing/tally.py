"""Builds a tradeoff from a replay as it streams by."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from statistics import fmean

from controller.errors import InputError
from sim.audit.findings import Audit
from sim.choosing.prices import Prices
from sim.choosing.tradeoff import Option, Reference, Tradeoff
from sim.recordings.recording import Recording
from sim.replay.fleet import replay
from sim.replay.scores import NothingToScoreError, Score, score
from sim.replay.setup import Setup
from sim.replay.trace import Trace

ATTACKED_HOMES = 4
"""Outside `sim audit`, the attacks run on this many homes, the first."""


class BillCollector:
    """It keeps every bill. With `keeps_traces` it also keeps the first homes' traces, and attacks them."""

    def __init__(self, homes: Sequence[Recording], prices: Prices, *, keeps_traces: bool = False) -> None:
        self._homes, self._prices, self._keeps_traces = homes, prices, keeps_traces
        self._bills: dict[str, dict[str, float]] = {}
        self._traces: dict[str, list[Trace]] = {}

    def add(self, trace: Trace, scored: Score | None) -> None:
        if scored is None:
            return
        bill = self._prices.yearly_bill(trace) if scored.yearly_bill is None else scored.yearly_bill
        self._bills.setdefault(trace.policy, {})[trace.meter_id] = bill
        if self._keeps_traces and len(kept := self._traces.setdefault(trace.policy, [])) < ATTACKED_HOMES:
            kept.append(trace)

    def tradeoff(self, setups: Sequence[Setup], audits: Sequence[Audit] = ()) -> Tradeoff:
        """`setups` are the options, and any other policy that was seen is a reference."""
        basis, _ = basis_for([home for home in self._homes if self._has_every_bill(home)] or self._homes, self._prices)
        if self._keeps_traces:
            return self._attacked(setups, basis)
        surprises = {each.policy: found for each in audits for found in each.findings if found.key == "surprise"}
        leaks = {policy: max(found.after, 0.0) for policy, found in surprises.items()}
        basis = basis.with_leak(next((found.before for found in surprises.values()), None))
        return self._side_by_side(setups, basis, leaks, audits)

    def _attacked(self, setups: Sequence[Setup], basis: Reference) -> Tradeoff:
        from sim.choosing.attacks import Attacker  # Most replays attack nothing, and need no learners.

        attacker = Attacker(self._homes, setups[0])
        leaks = {name: attacker.leak(_named(name, setups), traces) for name, traces in self._traces.items()}
        basis = basis.with_leak(attacker.leak(None, self._traces[setups[0].name]))
        tradeoff = self._side_by_side(setups, basis, leaks)
        chosen = tradeoff.recommended
        return tradeoff.with_audit(attacker.audit(chosen.setup, self._traces[chosen.policy]))

    def _side_by_side(
        self, setups: Sequence[Setup], basis: Reference, leaks: Mapping[str, float | None], audits: Sequence[Audit] = ()
    ) -> Tradeoff:
        def option(policy: str) -> Option:
            bills = self._bills[policy]
            common = [bills[home.meter_id] for home in self._homes if self._has_every_bill(home)]
            audit = next((each for each in audits if each.policy == policy), None)
            return Option(_named(policy, setups), fmean(common or bills.values()), leaks.get(policy), audit)

        asked = [setup.name for setup in setups]
        others = [policy for policy in self._bills if policy not in (*asked, "none")]
        return Tradeoff(basis, list(map(option, asked)), list(map(option, others)))

    def _has_every_bill(self, home: Recording) -> bool:
        """Bills compare only over the same homes."""
        return all(home.meter_id in bills for bills in self._bills.values())


def _named(name: str, setups: Sequence[Setup]) -> Setup:
    """One of `setups`, or a reference policy with the same battery."""
    return next((setup for setup in setups if setup.name == name), None) or setups[0].with_policy(name)


def basis_for(homes: Sequence[Recording], prices: Prices) -> tuple[Reference, list[Recording]]:
    """The bills with no battery and with an idle one, and the homes that have enough readings for a bill."""
    setup, kept, figures, price_text = prices.setup.with_policy("none"), [], [], ""
    for home, trace in zip(homes, replay(homes, setup), strict=True):
        with suppress(NothingToScoreError):
            bare = score(trace, setup)
            figures.append((bare.days, bare.yearly_bill or 0.0, prices.yearly_bill(replace(trace, policy="idle"))))
            kept.append(home)
            price_text = price_text or prices.describe(trace)
    if not kept:
        raise InputError("no home has two consecutive readings after the warm-up")
    days, bare_bill, idle_bill = map(fmean, zip(*figures, strict=True))
    return Reference(prices, price_text, days, Option(setup, bare_bill), idle_bill), kept
