import numpy as np
import polars as pl
import pytest
from scipy.stats import binom

from sim.commands import main
from sim.studies.pozi.experiment import TABLE_II, public_tables, read_study_table
from sim.studies.pozi.report import signed_rank_test


def test_the_papers_own_figures_give_its_wilcoxon_result():
    changes = np.concatenate([np.subtract(each.synthetic, each.original) for each in TABLE_II.values()])
    test = signed_rank_test("paper", changes)
    assert (test["z"], test["p"]) == pytest.approx((-0.9211, 0.35758), abs=0.02)


def test_the_eight_tables_have_the_papers_sizes(shared_data):
    shapes = [read_study_table(path, None).records.features.shape for path in public_tables(shared_data)]
    assert shapes == [(100, 9), (150, 4), (306, 3), (345, 6), (699, 9), (768, 8), (3772, 21), (45211, 16)]


def test_study_on_iris(shared_data, tmp_path):
    """Naive Bayes gets 96% of the 150 flowers, give or take two by the folds. Telling setosa alone gets two thirds."""
    assert main(["study", "synthesis", str(shared_data / "tables/iris.csv"), "--out", str(tmp_path)]) == 0
    bayes = dict(pl.read_csv(tmp_path / "table-2.csv").select("trained and tested", "NB").rows())
    assert bayes["original"] == pytest.approx(96, abs=1.5)
    assert bayes["default synthetic to real"] >= 100 * binom.ppf(0.01, 150, 0.96) / 150, "no worse but by chance"
    assert 200 / 3 < bayes["synthetic to real (Algorithm 3)"] < bayes["original"]
    assert pl.read_csv(tmp_path / "closeness.csv")["copies"].item() == 0
