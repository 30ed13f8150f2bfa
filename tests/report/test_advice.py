"""`sim advise`, and the rule by which every command picks an option."""

import json
import tomllib
from dataclasses import replace

import numpy as np
import pytest

from controller.config.schema import PrivacySection, TariffSection
from controller.core.tariff import Tariff
from sim.audit.findings import AttackResult, Audit, Skipped, answers, headline
from sim.choosing.chunks import coarsened, usual_traces
from sim.choosing.sizing import HardwareCost, sweep
from sim.choosing.tradeoff import Option, Prices, Reference, Tradeoff
from sim.commands import main
from sim.recordings import Recording
from sim.replay.fleet import replay
from sim.replay.setup import Setup
from sim.synthetic import demo_home

NIGHT_RATE = ["--tariff", "Mon-Sun 00:00=0.12,Mon-Fri 07:00=0.32", "--capacity-kwh", "8"]


@pytest.fixture
def sim(tmp_path, capfd):
    """A function that runs a command on some days of a home, and gives its exit status and what it printed."""

    def run(command, *words, days=8):
        home, path = demo_home(0, days, 3600), tmp_path / "home.csv"
        np.savetxt(path, np.c_[home.times_s, home.load_kwh], "%d,%.3f", header="time,kwh", comments="")
        status, (out, err) = main([command, str(path), *words]), capfd.readouterr()
        return status, err if status else out

    return run


def test_the_flags_and_the_config_reproduce_the_advice(sim):
    advice = json.loads(sim("advise", *NIGHT_RATE, "--json")[1])
    chosen = advice["recommended"]
    assert chosen["savings_kept"] >= 0.9
    assert chosen["leak"] < min(each["leak"] for each in advice["options"] if each["savings_kept"] >= 0.9) + 0.001

    replayed = json.loads(sim("replay", *NIGHT_RATE, *chosen["flags"], "--json")[1])["tradeoff"]["recommended"]
    assert replayed["yearly_cost"] == pytest.approx(chosen["yearly_cost"], abs=0.5)
    config = tomllib.loads(chosen["config"])
    assert PrivacySection(**config["privacy"]).policy == chosen["policy"]
    assert TariffSection(**config["tariff"]).periods["Fri 07:00"] == 0.32


def test_without_prices_the_guesses_are_named_and_the_answers_come_first(sim):
    _, text = sim("advise", "--policy", "smooth", "--cost-weight", "0.5", "--veil-strength", "1")
    text = " ".join(text.split())
    assert text.index("which home this is") < text.index("at guessed prices") < text.index("price = 0.3 # a guess")


@pytest.mark.parametrize(("words", "cause"), [([], "needs 6 days"), (["--policy", "nill"], "tunes smooth and mask")])
def test_what_cannot_be_advised_on_is_refused(sim, words, cause):
    status, error = sim("advise", *words, days=2)
    assert status == 2 and cause in error


@pytest.mark.parametrize(
    ("usual_bill", "budget", "chosen_bill"),
    [(500, None, 540), (500, 20, 510), (500, 300, 700), (500, 1, 510), (999, None, 700)],
)
def test_the_most_private_affordable_option_is_picked(usual_bill, budget, chosen_bill):
    setup = Setup()
    options = [Option(setup, bill, leak) for bill, leak in ((510, 0.3), (540, 0.2), (545, 0.25), (700, 0.1))]
    basis = Reference(Prices.of(setup), "", 7, Option(setup.with_policy("none"), 1000), idle_bill=1080)
    tradeoff = Tradeoff(basis, options, [Option(setup.with_policy("price-led"), usual_bill)], budget)
    assert tradeoff.recommended.yearly_bill == chosen_bill


def test_months_side_by_side_give_the_bill_of_one_run():
    home = replace(demo_home(2, 80, 3600), timezone="Europe/Berlin")
    setup = Setup(interval_minutes=60)
    prices = Prices.of(replace(setup, settings=replace(setup.settings, tariff=Tariff(((0, 0.12), (25200, 0.32))))))
    usual, (chunked,) = next(usual_traces([home], prices.setup))
    assert prices.yearly_bill(chunked) == pytest.approx(prices.yearly_bill(next(replay([home], usual))), abs=0.5)


def test_coarser_rows_follow_the_meters_intervals_and_keep_gaps():
    load_kwh = np.ones(100)
    load_kwh[60] = np.nan
    home = coarsened(Recording("a", 600, 60, load_kwh, channels_kwh={"solar": np.full(100, 2.0)}), Setup())
    assert (home.start_s, home.step_s) == (0, 1800)
    np.testing.assert_array_equal(home.load_kwh, [np.nan, 30, np.nan, np.nan])
    np.testing.assert_array_equal(home.channels_kwh["solar"], [np.nan, 60, 60, np.nan])


def test_the_answers_come_from_the_recordings_own_rows():
    home = demo_home(0, 7, 60)
    sizing = sweep([home], Prices.of(Setup().with_policy("best-effort")), [(10, 5)], HardwareCost(0, 1, 1, 10))
    assert "export_register" in {each.key for each in sizing.tradeoff.recommended.audit.findings}


def audit_with(days=28, **after_by_key):
    findings = [AttackResult(key, "", "", "R²", 1.0, after, 0.0, 0.0, "") for key, after in after_by_key.items()]
    return Audit("smooth", 1, tuple(findings), (Skipped("Identity", "needs 8 homes"),), days)


def test_each_answer_follows_its_strongest_attacker():
    audit = audit_with(load=0.77, surprise=0.05, mi_values=0.0, occupancy_niom=0.0, occupancy_trained=0.5, routine=0.05)
    assert headline(audit) == (
        "Still visible: what you are using. Partly visible: when you are at home. Not tested: which home this is."
    )
    assert "needs 8 homes" in answers(audit)[-1].why_open


def test_an_attacker_with_one_week_to_learn_from_does_not_reassure():
    assert [answers(audit_with(days, load=0.0))[2].verdict for days in (7, 28)] == ["unclear", "hidden"]


def test_measures_without_an_attacker_can_warn_but_not_reassure():
    assert [answers(audit_with(mi_values=after))[2].verdict for after in (0.0, 0.9)] == ["not tested", "visible"]
