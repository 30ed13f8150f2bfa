import random
import re
from collections import Counter

import pytest

from firmware_bridge.han import HanParser
from firmware_bridge.p1 import P1Parser, crc16_arc
from firmware_bridge.sml import ESCAPE, START, SmlParser, crc16_ccitt
from firmware_bridge.telegrams import Defect, Telegram
from sim.plant.meters import MeterSample
from sim.plant.telegram_meters import HanMeter, P1Meter, SmlMeter

SAMPLE = MeterSample(1, (700.0, -1200.0, 30.0), 230.0)
P1_TELEGRAM = P1Meter("1-3:0.2.8(50)", 1).telegram(SAMPLE)
SML_FRAME = SmlMeter().telegram(SAMPLE)
HAN_FRAME = HanMeter("kamstrup").telegram(SAMPLE)
KEY = bytes(range(16, 32))
EXPECTED = Telegram(pytest.approx(-470), pytest.approx(SAMPLE.phases_w))
both_protocols = pytest.mark.parametrize(
    ("parser", "whole"), [(P1Parser, P1_TELEGRAM), (SmlParser, SML_FRAME)], ids=["p1", "sml"]
)

# Read off the files' own text.
P1_WATTS = {
    "esy5q3da1004_v304": 1688.21,
    "esy5q3db1024_v304": 2124.86,
    "fluvius_v171": 0,
    "fluvius_v171_alt": 338,
    "iskra_ie": -100,
    "sagemcom_t210_d_r": 286,
    "v2_2": 1010,
    "v3": 1190,
    "v4_2": 2027,
    "v5": 244,
    "v5_eon_hu": -2601,
    "v5_two_mbus": 111,
}
SML_WITHOUT_POWER = ("without_PIN", "eBZ_DD3_DD32R06DTA")
SML_MANGLED = "DZG_DVS-7420.2V.G2_mtr1_error"
SML_EXPORTING = ("_neg", "_delivery", "eHZ361L5R", "MT175_D1A52", "dwsb20")


def sml_frame(messages):
    padding = -len(messages) % 4
    frame = START + messages + bytes(padding) + ESCAPE + bytes([0x1A, padding])
    return frame + (crc16_ccitt(frame, 0xFFFF) ^ 0xFFFF).to_bytes(2, "little")


def hdlc(information, segmented=False):
    def closed(data):
        return data + (crc16_ccitt(data, 0xFFFF) ^ 0xFFFF).to_bytes(2, "little")

    return (
        b"\x7e"
        + closed(closed((0xA009 + 0x800 * segmented + len(information)).to_bytes(2) + b"\x03\x03\x13") + information)
        + b"\x7e"
    )


def p1_telegram(body):
    return body + b"%04X\r\n" % crc16_arc(body)


def test_the_crcs_give_their_catalogued_check_values():
    assert crc16_arc(b"123456789") == 0xBB3D
    assert crc16_ccitt(b"123456789", 0xFFFF) ^ 0xFFFF == 0x906E
    assert crc16_ccitt(b"123456789") == 0x2189


@pytest.mark.parametrize(("name", "watts"), P1_WATTS.items())
def test_real_p1_telegrams(shared_data, name, watts):
    (telegram,) = P1Parser().feed((shared_data / f"ports/p1/telegram_{name}.txt").read_bytes())
    assert telegram.power_w == pytest.approx(watts)


def test_a_real_heat_meter_passes_its_unpadded_crc_but_has_no_power(shared_data):
    assert P1Parser().feed((shared_data / "ports/p1/telegram_unpadded_crc.txt").read_bytes()) == [Defect.NO_POWER]


def test_a_real_p1_capture_that_starts_mid_telegram(shared_data):
    capture = (shared_data / "ports/p1/iskra_dsmr5_capture_1hz.txt").read_bytes()
    parser = P1Parser()
    telegrams = [each for start in range(0, len(capture), 333) for each in parser.feed(capture[start : start + 333])]
    imports_kw = re.findall(rb"1-0:1\.7\.0\(([\d.]+)", capture)
    assert len(telegrams) == 566
    assert [each.power_w for each in telegrams] == pytest.approx([1000 * float(kw) for kw in imports_kw[:566]])


def test_every_real_sml_dump(shared_data):
    paths = sorted((shared_data / "ports/sml").iterdir())
    assert len(paths) == 37
    for path in paths:
        results = SmlParser().feed(path.read_bytes())
        telegrams = [each for each in results if isinstance(each, Telegram)]
        if path.stem == SML_MANGLED:
            assert not results
        elif any(mark in path.stem for mark in SML_WITHOUT_POWER):
            assert set(results) == {Defect.NO_POWER}, path.name
        else:
            assert len(telegrams) > len(results) / 2, path.name
        for each in telegrams:
            assert (each.power_w < 0) == any(mark in path.stem for mark in SML_EXPORTING), path.name
            assert abs(each.power_w) < 6000
            assert not each.phases_w or sum(each.phases_w) == pytest.approx(each.power_w, rel=0.02, abs=3)


@pytest.mark.parametrize(
    ("name", "watts"),
    [
        ("EMH-ED300L_consumption", 137.1),
        ("EMH-ED300L_delivery", -126.6),  # Sent without a sign.
        ("DZG_DVS-7412.2_jmberg", 356.24),  # Sent as -299.12.
        ("DZG_DVS-7420.2V.G2_mtr2_neg", -105.5),
    ],
)
def test_fault_02_the_direction_comes_from_the_status_word(shared_data, name, watts):
    telegram, *_ = SmlParser().feed((shared_data / f"ports/sml/{name}.bin").read_bytes())
    assert telegram.power_w == pytest.approx(watts)


def test_fault_02_power_without_any_direction_is_no_reading():
    assert SmlParser().feed(sml_frame(bytes.fromhex("77 070100 0f0700ff 01 01 621b 5200 6264 01"))) == [Defect.UNSIGNED]
    assert P1Parser().feed(p1_telegram(b"/ABC5\r\n\r\n1-0:1.7.0(01.000*kW)\r\n!")) == [Defect.UNSIGNED]


def test_an_escape_within_an_sml_message_is_undone():
    reading = bytes.fromhex("77 070100 100700ff 01 01 621b 52f7 55") + ESCAPE * 2 + b"\x01"
    assert SmlParser().feed(sml_frame(reading)) == [Telegram(pytest.approx(0x1B1B1B1B / 1e9))]


def test_a_dsmr_5_telegram_that_lost_its_crc_is_damaged():
    assert P1Parser().feed(P1_TELEGRAM[:-6] + b"\r\n") == [Defect.DAMAGED]


@both_protocols
def test_telegrams_are_found_byte_by_byte_after_noise_and_a_cut_one(parser, whole):
    stream, reader = b"\x00\xff/!\n" + whole[:40] + whole + whole, parser()
    assert [each for byte in stream for each in reader.feed(bytes([byte]))] == [EXPECTED, EXPECTED]


@both_protocols
def test_fuzz_damage_never_changes_a_reading_or_hides_the_next_telegram(parser, whole):
    chance, outcomes = random.Random(3), Counter()
    for _ in range(1500):
        damaged = bytearray(whole)
        start = chance.randrange(len(whole))
        damaged[start : start + chance.randrange(4)] = chance.randbytes(chance.randrange(4))
        results = parser().feed(bytes(damaged) + whole + whole)
        assert results[-1] == EXPECTED
        assert all(isinstance(each, Defect) or each == EXPECTED for each in results)
        outcomes[results[0] == Defect.DAMAGED] += 1
    assert outcomes[True] > outcomes[False], "most of the edits must be damage, or the loop tests little"


@pytest.mark.parametrize(
    ("parser", "content", "wrap"),
    [
        (P1Parser, P1_TELEGRAM[:-6], p1_telegram),
        (SmlParser, SML_FRAME[8:-8], sml_frame),
        (HanParser, HAN_FRAME[8:-3], hdlc),
    ],
    ids=["p1", "sml", "han"],
)
def test_fuzz_nonsense_under_a_valid_crc_never_raises(parser, content, wrap):
    chance, kinds = random.Random(4), set()
    for _ in range(1500):
        mutated = bytearray(content)
        for _ in range(chance.randrange(1, 6)):
            mutated[chance.randrange(len(mutated))] = chance.choice([chance.randrange(256), *b"\x7f\xff\x719."])
        kinds |= {type(each) for each in parser().feed(wrap(bytes(mutated)))}
    assert kinds == {Telegram, Defect}


def test_endless_nesting_is_damage():
    assert SmlParser().feed(sml_frame(b"\x71" * 4000)) == [Defect.DAMAGED]


@both_protocols
def test_a_telegram_that_never_ends_takes_bounded_memory(parser, whole):
    reader = parser()
    for _ in range(100):
        assert reader.feed(whole[:30] + bytes(4000)) == []
    assert len(reader._pending) <= 16384
    assert reader.feed(whole) == [EXPECTED]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("sml_unsigned_16_7_0.bin", Telegram(-1200)),
        ("sml_dzg_one_phase.bin", Telegram(450, (450,))),
        ("p1_ebz_16_7_0.txt", Telegram(-320.5, (-420.5, 60, 40))),
        ("p1_ace_15_7_0.txt", Defect.UNSIGNED),
        ("p1_encrypted_luxembourg.bin", Defect.NO_KEY),
        ("p1_encrypted_poland.bin", Defect.UNKNOWN_CIPHER),
        ("p1_parity_bit_left_in.bin", Telegram(720)),
    ],
)
def test_telegrams_that_were_once_misread(shared_data, name, expected):
    parser = SmlParser() if name.startswith("sml") else P1Parser()
    data = (shared_data / "failing/ports" / name).read_bytes()
    assert [each for byte in data * 2 for each in parser.feed(bytes([byte]))] == [expected] * 2


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("1-0:16.7.0(-0.320*kW)", Telegram(-320)),
        ("1-1:1.7.0(0.5*kW) 1-1:2.7.0(0*kW)", Telegram(500)),
        ("1-0:36.7.0(10*W) 1-0:56.7.0(-40*W) 1-0:76.7.0(5*W)", Telegram(-25, (10, -40, 5))),
        ("1-0:21.7.0(0.1*kW) 1-0:22.7.0(0.3*kW)", Telegram(-200, (-200,))),
        ("1-0:15.7.0(25*W) 1-0:36.7.0(10*W) 1-0:56.7.0(-35*W)", Telegram(-25, (10, -35))),
        ("1-0:1.7.0(0.5*kW)", Defect.UNSIGNED),
        ("1-0:21.7.0(0.5*kW)", Defect.UNSIGNED),
        ("1-0:3.7.0(0.5*kvar) 1-0:32.7.0(230*V)", Defect.NO_POWER),
    ],
)
def test_power_is_found_under_each_of_its_names(lines, expected):
    assert P1Parser().feed("\r\n".join(["/ABC5", "", *lines.split(), "!", ""]).encode()) == [expected]


def test_an_sml_meter_that_has_shown_a_sign_is_believed_over_its_lagging_status_word():
    def frame(watts):
        return sml_frame(
            bytes.fromhex("77 070100 100700ff 65001c2904 01 621b 5200 53") + watts.to_bytes(2, signed=True) + b"\x01"
        )

    assert SmlParser().feed(frame(-20) + frame(15)) == [Telegram(-20), Telegram(15)]


def test_a_byte_with_the_wrong_parity_spoils_a_telegram_that_has_no_crc():
    plain = P1Meter(None, 10).telegram(SAMPLE)
    with_parity = bytearray(byte | byte.bit_count() % 2 << 7 for byte in plain)
    assert P1Parser().feed(bytes(with_parity)) == [Telegram(-470)]
    with_parity[plain.rindex(b"47")] ^= 1
    assert P1Parser().feed(bytes(with_parity)) == [Defect.DAMAGED]


@pytest.mark.parametrize(
    ("parser", "meter"), [(P1Parser, P1Meter("1-3:0.2.8(42)", 10, key=KEY)), (HanParser, HanMeter("kamstrup", KEY))]
)
def test_encrypted_telegrams_open_with_their_key_alone(parser, meter):
    whole, reader = meter.telegram(SAMPLE), parser(KEY)
    results = [each for byte in whole[:50] + whole * 3 for each in reader.feed(bytes([byte]))]
    assert [each.power_w for each in results if isinstance(each, Telegram)] == [-470] * 3
    assert parser().feed(whole) == [Defect.NO_KEY]
    assert parser(bytes(16)).feed(whole) == [Defect.WRONG_KEY]


def test_a_captured_kaifa_short_list():
    frame = bytes.fromhex("7ea027010201105a87e6e7000f40000000090c07e60a0d040b0d04ff80000002010600000d58e3ce7e")
    assert HanParser().feed(frame) == [Telegram(0x0D58)]


@pytest.mark.parametrize("maker", ["aidon", "kaifa"])
def test_a_short_han_list_never_passes_export_off_as_zero(maker):
    short, long = (HanMeter(maker).telegram(SAMPLE._replace(number=number)) for number in (1, 20))
    assert HanParser().feed(short + long + short) == [Telegram(-470)]


def test_a_han_notification_may_be_scaled_come_in_segments_and_hold_the_flag_byte():
    entries = "0102 0203 0906 0100010700ff 06 00007e7e 0202 0fff 161b 0203 0906 0100020700ff 06 00000000 0202 0fff 161b"
    message = bytes.fromhex("e6e700 0f 40000000 00" + entries)
    stream = hdlc(message[:20], segmented=True) + hdlc(message[20:])
    assert HanParser().feed(stream) == [Telegram(pytest.approx(0x7E7E / 10))]
