import io
import random
import zipfile
from datetime import UTC, datetime

import numpy as np
import pytest

from controller.errors import InputError
from sim.recordings import ReadOptions, read_recordings

SPRING_SLOTS = {"skipping 2 and 3": [1, *range(4, 49)], "1 to 46": list(range(1, 47))}


def day(meter, number, slots=range(1, 49)):
    return [f"{meter} {number}{slot:02} {index / 8}" for index, slot in enumerate(slots)]


def zipped(files):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


def test_unsorted_rows_over_zips_in_a_zip(read):
    lines = [line for meter in (1002, 1001) for number in (195, 196) for line in day(meter, number)]
    random.Random(0).shuffle(lines)
    files = {f"CER/File{part}.txt.zip": zipped({f"File{part}.txt": "\n".join(lines[part::3])}) for part in range(3)}
    homes = read(zipped({**files, "CER/manifest.docx": "?"}), "trial.zip")
    assert [home.meter_id for home in homes] == ["1001", "1002"]
    for home in homes:
        assert home.start_s == datetime(2009, 7, 13, 23, tzinfo=UTC).timestamp()
        assert (home.load_kwh * 8).tolist() == [*range(48)] * 2


@pytest.mark.parametrize("numbering", SPRING_SLOTS)
def test_the_short_day_in_either_numbering(read, numbering):
    (home,) = read([*day(1000, 452, SPRING_SLOTS[numbering]), *day(1000, 453)])
    assert (home.load_kwh * 8).tolist() == [*range(46), *range(48)]


def test_the_long_day(read):
    (home,) = read([*day(1000, 298, range(1, 51)), *day(1000, 299)])
    assert (home.load_kwh * 8).tolist() == [*range(50), *range(48)]


@pytest.mark.parametrize("form", ["{}\t{}\t{}", "{},{},{}", "  {}   {}  {} "])
def test_other_spacing_under_a_header(read, form):
    lines = [form.format(*line.split()) for line in ["ID DAYHH kwh", *day(1000, 195)]]
    assert (read(lines)[0].load_kwh * 8).tolist() == [*range(48)]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1000 19549 0.1", "day 195 has no half-hour 49"),
        ("1000 19500 0.1", "no half-hour 0"),
        ("1000 19601", "is not a meter number"),
        ("1000 19601 0.1 7", "is not a meter number"),
        ("1000 19601 abc", "'abc' in 'kwh' is not a number"),
        ("1000 19501 9", "a different reading"),
    ],
)
def test_a_bad_row_is_named(read, line, cause):
    with pytest.raises(InputError, match=rf"File1\.txt, line 50: .*{cause}"):
        read([*day(1000, 195), "", line], "File1.txt")


def test_one_faulty_meter_does_not_stop_a_trial(save):
    lines = [f"{meter} 195{slot:02} 0.5" for meter in range(1000, 1150) for slot in (1, 2)]
    dataset = read_recordings([save([*lines, "1007 19595 0.5"])])
    assert len(dataset.homes) == 149
    assert "line 301: day 195 has no half-hour 95" in dataset.describe()


@pytest.mark.parametrize(
    "listing",
    [["1001", "1003", "9999"], ["ID,Code,Residential - Tariff allocation", "1001,1,E", "1002,2,", "1003,1,A"]],
    ids=["list", "allocation table"],
)
def test_meters_from(save, listing):
    trial = save([line for meter in (1001, 1002, 1003) for line in day(meter, 195)], "File1.txt")
    homes = read_recordings([trial], ReadOptions(meters_from=save(listing, "keep.csv"))).homes
    assert [home.meter_id for home in homes] == ["1001", "1003"]


def test_days_are_chosen_on_the_irish_clock(read):
    lines = [line for number in (195, 196, 197) for line in day(1000, number)]
    (home,) = read(lines, start=datetime(2009, 7, 15), end=datetime(2009, 7, 16))
    np.testing.assert_array_equal(home.load_kwh * 8, np.arange(48))
