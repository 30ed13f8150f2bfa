import math

import numpy as np
import polars as pl
import pytest
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.model_selection import cross_val_score

from sim.commands import main
from sim.release.closeness import nearest_distances
from sim.release.synthesis import Records

ROWS = 600
CHANCE = 2.58 / ROWS**0.5
"""Times a statistic's deviation for one row, this is how far a fresh sample may be off, 99 times in 100."""


@pytest.fixture
def synth(tmp_path):
    def run(table, *options):
        table.write_csv(tmp_path / "in.csv")
        files = [str(tmp_path / "in.csv"), "--out", str(tmp_path / "out.csv")]
        status = main(["synth", *files, "--label", "label", "--seed", "3", *options])
        return pl.read_csv(tmp_path / "out.csv") if status == 0 else status

    return run


@pytest.fixture
def people():
    """Synthetic. The label has nothing to do with the features."""
    rng = np.random.default_rng(0)
    height = rng.normal(170, 10, ROWS)
    return pl.DataFrame(
        {
            "name": [f"Person {number}" for number in range(ROWS)],
            "height": height.round(1),
            "label": rng.choice(["a", "b"], ROWS),
            "weight": (height - 100 + rng.normal(0, 5, ROWS)).round().astype(int),
            "size": np.array(["small", "medium", "large"])[np.digitize(height, [165, 175])],
            "debt": pl.Series(rng.exponential(50, ROWS).round(2) * (rng.random(ROWS) < 0.3)).scatter(range(60), None),
        }
    )


def test_keeps_columns_classes_and_each_columns_nature(synth, people):
    copy = synth(people)
    assert copy.columns == people.columns
    assert copy["label"].sort().equals(people["label"].sort())
    assert copy["weight"].dtype == pl.Int64
    assert copy["height"].equals(copy["height"].round(1))
    assert copy["height"].std() == pytest.approx(people["height"].std(), rel=CHANCE * 0.5**0.5)
    assert (copy["debt"] == 0).mean() == pytest.approx((people["debt"] == 0).mean(), abs=CHANCE * 0.5)
    assert copy["debt"].null_count() / ROWS == pytest.approx(0.1, abs=CHANCE * (0.1 * 0.9) ** 0.5)


def test_only_the_joint_estimate_keeps_correlations(synth, people):
    def correlation(table):
        return table.select(pl.corr("height", "weight")).item()

    joint = synth(people)
    assert correlation(joint) == pytest.approx(correlation(people), abs=CHANCE * (1 - correlation(people) ** 2))
    assert joint.group_by("size").agg(pl.col("height").mean()).sort("height")["size"][1] == "medium"
    by_seed = [correlation(synth(people, "--estimate", "independent", "--seed", str(seed))) for seed in range(9)]
    assert abs(np.mean(by_seed)) < CHANCE / 9**0.5


@pytest.mark.parametrize("estimate", ["joint", "independent"])
def test_publishes_no_real_row_name_or_lone_value(synth, people, estimate):
    people[0, "size"] = "giant"
    copy = synth(people, "--estimate", estimate)
    assert copy.join(people, on=["height", "weight", "size", "debt"], nulls_equal=True).is_empty()
    assert copy["name"].to_list() == list(range(1, ROWS + 1))
    assert "giant" not in copy["size"]


def test_does_not_plant_the_label(synth, people):
    copy = synth(people).fill_null(-1)
    features = copy.select("height", "weight", "debt").to_numpy()
    with_last_digits = np.hstack([features, features * 100 % 1])
    accuracy = cross_val_score(ExtraTreesClassifier(20, random_state=0), with_last_digits, copy["label"], cv=3).mean()
    assert accuracy < 0.5 + CHANCE * 0.5


def test_shift_scales_the_numbers(synth, people):
    assert synth(people, "--shift")["height"].mean() == pytest.approx(people["height"].mean() * math.log10(2), rel=0.01)


def test_a_class_of_one_is_not_that_record(synth, people):
    people[0, "label"], people[0, "height"] = "rare", 260.0
    assert synth(people).filter(label="rare")["height"].item() < 170 + 5 * 10, "it is like the other people"


def test_whole_numbers_that_leave_no_room_get_a_decimal(synth):
    ages = np.random.default_rng(0).integers(18, 80, 300)
    copy = synth(pl.DataFrame({"age": ages, "label": ages > 50}))
    assert not set(copy["age"]) & set(ages)
    assert copy["age"].round().n_unique() > 50
    assert copy.filter("label")["age"].mean() == pytest.approx(ages[ages > 50].mean(), abs=2)


def test_yes_no_table_gives_only_rows_that_a_crowd_shares(synth, capsys):
    rows = [("y", "y", "a"), ("y", "n", "b"), ("n", "y", "a")] * 20 + [("n", "n", "b")] * 2
    copy = synth(pl.DataFrame(rows, schema=["owns", "rents", "label"], orient="row"))
    assert copy.filter(owns="n", rents="n").is_empty()
    assert "several records share each" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "cause"),
    [(["--label", "nothing"], "no column 'nothing'"), (["--label", "name"], "Choose a column of classes")],
)
def test_an_unusable_label_is_explained(synth, people, capsys, options, cause):
    assert synth(people, *options) == 2
    assert cause in capsys.readouterr().err


def test_a_new_serial_number_does_not_excuse_a_copy(shared_data, tmp_path):
    source, out = shared_data / "tables/breast-cancer-wisconsin.data", tmp_path / "out.csv"
    assert main(["synth", str(source), "--label", "11", "--out", str(out)]) == 0
    real, copy = ([tuple(line.split(",")[1:-1]) for line in path.read_text().splitlines()] for path in (source, out))
    assert len(copy) == 699
    assert not set(copy) & set(real)


def test_daily_profiles_keep_the_shape_of_the_day(tmp_path):
    hours = np.datetime64("2024-01-01T06:00") + np.arange(24 * 70) * np.timedelta64(60, "m")
    evening = (np.arange(len(hours)) + 6) % 24 == 18
    kwh = np.random.default_rng(0).uniform(0.1, 0.3, len(hours)) + 2 * evening
    pl.DataFrame({"time": hours.astype(str), "kwh": kwh}).write_csv(tmp_path / "home.csv")
    assert main(["synth", str(tmp_path / "home.csv"), "--daily-profiles", "--out", str(tmp_path / "days.csv")]) == 0
    days = pl.read_csv(tmp_path / "days.csv")
    assert days.shape == (69, 25)
    assert (days["day_type"] == "weekend").sum() == 20
    assert days["18:00"].min() > 2 > days["17:00"].max()


def test_distance_counts_standard_deviations_and_different_text():
    real = Records(np.array([[0.0, 0], [4, 1]]), np.zeros(2, int), np.array([False, True]), np.zeros(2, int))
    assert nearest_distances(real, np.array([[1.0, 0], [4, 7]])) == pytest.approx([0.5, 1])
    assert nearest_distances(real, real.features, own_rows=np.arange(2)) == pytest.approx([math.sqrt(5)] * 2)
