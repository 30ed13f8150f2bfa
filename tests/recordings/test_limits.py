"""Input past a limit, and damaged input, ends in a message."""

import contextlib
import gzip
import io
import random
import zipfile

import numpy as np
import pytest

from controller.errors import InputError
from sim.recordings import read_recordings


def test_a_zip_bomb_is_refused_unopened(read):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.csv", b"0" * 40_000_000)
    with pytest.raises(InputError, match="200 times its size"):
        read(packed.getvalue(), "a.zip")


def test_a_gzip_bomb_is_refused_part_way(read):
    with pytest.raises(InputError, match="200 times its size"):
        read(gzip.compress(b"time,kwh\n") + gzip.compress(b"\n" * 10_000_000) * 1000, "a.csv.gz")


def test_a_workbook_with_one_far_cell_is_refused(read):
    from xlsxwriter import Workbook

    with Workbook(packed := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "time")
        sheet.write("XFD1048576", 1)
    with pytest.raises(InputError, match="over the limit"):
        read(packed.getvalue(), "a.xlsx")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"time,kwh\n", "no readings"),
        (b'<?xml version="1.0"?><!DOCTYPE a [<!ENTITY b "c">]><feed>&b;</feed>', "entities"),
        (b"<feed><entry>", "broken XML"),
        ("time,kwh\n2024-01-01,1".encode("utf-16"), "UTF-8"),
        (b"time" + b",a" * 30_000, "over the limit"),
        (gzip.compress(b"time,kwh\n" * 100)[:-12], "cannot be read"),
        (b"time,power_w\n2020-01-01 00:00:00,1\n2020-01-01 00:00:01,1\n2020-01-01 00:00:02,1\n2028-01-01,1", "limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"nope\.csv.*No such file"):
        read_recordings([tmp_path / "nope.csv"])


def damaged(original, rng):
    content = bytearray(original)
    for _ in range(rng.choice([1, 1, 3, 10])):
        at = rng.randrange(len(content) + 1)
        junk = rng.choice([b"", b"\n", b",", b";", b'"', b" ", b"-", b".", b"9999", b"0", b"\xff", b"\0", b"e99", b":"])
        content[at : at + rng.choice([0, 1, 1, 5, 60])] = junk
    return bytes(content)


def fuzz_seeds(shared_data):
    paths = [*(shared_data / "formats").glob("*.*"), *(shared_data / "formats/nem12").glob("*multiple*")]
    seeds = [b"".join(path.read_bytes().splitlines(keepends=True)[:20]) for path in sorted(paths)]
    return [
        *seeds,
        (shared_data / "homes/cer_layout.txt").read_bytes()[:300],
        b"time,a,b\n2024-01-13,1,2\n2024-01-13 01:00,3,4\n",
    ]


@pytest.mark.filterwarnings("error")
def test_damaged_files_give_readings_or_a_message(shared_data, read):
    rng, accepted = random.Random(0), 0
    for original in fuzz_seeds(shared_data) * 15:
        with contextlib.suppress(InputError):
            homes = read(damaged(original, rng))
            assert all(np.isfinite(home.load_kwh).any() and not np.isinf(home.load_kwh).any() for home in homes)
            accepted += 1
    assert accepted > 20, "a reader that refused everything would pass the loop"
