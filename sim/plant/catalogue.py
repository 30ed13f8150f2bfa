"""The emulator for each profile.

A built-in profile has one that was written from the device's sources. Any other name is loaded as a profile, and
served as the built-in one that it extends if it speaks just as that does, and otherwise from its own text.
"""

from collections.abc import Callable
from functools import partial

from firmware_bridge.profiles import BatteryProfile, MeterProfile, load_profile
from sim.plant import batteries, meters, timed_inverters, untimed_inverters, web_batteries, web_meters
from sim.plant.battery import EmulatedBattery
from sim.plant.hardware import Hardware
from sim.plant.meters import SignedInverterMeter
from sim.plant.profile_devices import JsonProfileMeter, battery_from, meter_from
from sim.plant.telegram_meters import HanMeter, P1Meter, SmlMeter, TelegramMeter

EmulatedMeter = meters.ModbusMeter | TelegramMeter | web_meters.WebMeter | JsonProfileMeter
ON_THE_WIRE = ("protocol", "word_order", "registers", "fields", "read", "take_control", "command", "hand_back", "baud")


def _speaks_alike(profile: MeterProfile | BatteryProfile, base: MeterProfile | BatteryProfile) -> bool:
    return all(getattr(profile, key, None) == getattr(base, key, None) for key in ON_THE_WIRE)


class MeterCatalogue(dict[str, Callable[[], EmulatedMeter]]):
    def __missing__(self, name: str) -> Callable[[], EmulatedMeter]:
        profile = load_profile(MeterProfile, name)
        if (base := profile.extends or "") in self and _speaks_alike(profile, load_profile(MeterProfile, base)):
            return self[base]
        return partial(meter_from, profile)


class BatteryCatalogue(dict[str, Callable[[Hardware], EmulatedBattery]]):
    def __missing__(self, name: str) -> Callable[[Hardware], EmulatedBattery]:
        profile = load_profile(BatteryProfile, name)
        if (base := profile.extends or "") in self and _speaks_alike(profile, load_profile(BatteryProfile, base)):
            return self[base]
        return partial(battery_from, profile)


METERS = MeterCatalogue()
METERS |= {
    "alphaess-smile": partial(SignedInverterMeter, 85, "holding", "i", 1, 33, (27, 29, 31)),
    "deye-hybrid": partial(SignedInverterMeter, 1, "holding", "h", 1, 625),
    "dsmr-2": partial(P1Meter, None, period_s=10, baud=9600),
    "dsmr-4": partial(P1Meter, "1-3:0.2.8(42)", period_s=10),
    "dsmr-5": partial(P1Meter, "1-3:0.2.8(50)", period_s=1),
    "dsmr-belgium": partial(P1Meter, "0-0:96.1.4(50217)", period_s=1),
    "dsmr-encrypted": partial(P1Meter, "1-3:0.2.8(42)", period_s=10, key=bytes(range(16))),
    "eastron-sdm120": meters.EastronSdm120,
    "eastron-sdm230": meters.EastronSdm120,
    "eastron-sdm630": meters.EastronSdm630,
    "eastron-sdm72": meters.EastronSdm72,
    "enphase-iq-gateway": web_meters.EnphaseGateway,
    "evcc-charging": web_meters.Evcc,
    "fox-ess-h1": partial(SignedInverterMeter, 247, "holding", "h", -1, 31014),
    "fox-ess-h1-rs485": partial(SignedInverterMeter, 247, "input", "h", -1, 11021),
    "fox-ess-h3": partial(SignedInverterMeter, 247, "holding", "h", -1, None, (31026, 31027, 31028)),
    "fox-ess-h3-smart": partial(SignedInverterMeter, 247, "holding", "i", -10, 38814, (38816, 38818, 38820)),
    "gavazzi-em24": meters.GavazziEm24,
    "gavazzi-em24-e1": meters.GavazziEm24Ethernet,
    "gavazzi-em340": meters.GavazziEm340,
    "goodwe-et": partial(SignedInverterMeter, 247, "holding", "i", -1, 36025, (36019, 36021, 36023)),
    "growatt-vpp": partial(SignedInverterMeter, 1, "input", "i", 10, 31112),
    "han-aidon": partial(HanMeter, "aidon"),
    "han-kaifa": partial(HanMeter, "kaifa"),
    "han-kamstrup": partial(HanMeter, "kamstrup"),
    "homewizard-p1": web_meters.HomeWizard,
    "homewizard-p1-v2": web_meters.HomeWizardV2,
    "huawei-sun2000": partial(SignedInverterMeter, 1, "holding", "i", -1, 37113),
    "sessy-p1": web_meters.SessyP1,
    "shelly-3em-gen1": web_meters.ShellyGen1,
    "shelly-3em-http": web_meters.Shelly3em,
    "shelly-em-http": web_meters.ShellyEm,
    "shelly-pro-3em": meters.ShellyPro3em,
    "sigenergy-sigenstor": partial(SignedInverterMeter, 247, "input", "i", 1, 30005, (30052, 30054, 30056)),
    "sma-inverter": meters.SmaInverterMeter,
    "sml": SmlMeter,
    "solax-hybrid": partial(SignedInverterMeter, 1, "input", "i", -1, 70, low_word_first=True, baud=19200),
    "solis-hybrid": partial(SignedInverterMeter, 1, "input", "i", -1, 33263, (33257, 33259, 33261)),
    "sonnen-batterie": web_meters.SonnenMeter,
    "sungrow-sh": partial(SignedInverterMeter, 1, "input", "i", -1, 13009, low_word_first=True),
    "sunspec-meter": meters.SunSpecMeter,
    "sunspec-meter-solaredge": meters.SolarEdgeMeter,
    "tasmota": web_meters.Tasmota,
    "victron-gx": meters.VictronGxMeter,
}

BATTERIES = BatteryCatalogue()
BATTERIES |= {
    "alphaess-smile": timed_inverters.AlphaEss,
    "deye-hybrid": timed_inverters.Deye,
    "fox-ess-h1": timed_inverters.FoxH1,
    "fox-ess-h1-g2": timed_inverters.FoxH1G2,
    "fox-ess-h1-rs485": timed_inverters.FoxH1Rs485,
    "fox-ess-h3": timed_inverters.FoxH3,
    "fox-ess-h3-smart": timed_inverters.FoxH3Smart,
    "fronius-gen24": batteries.FroniusGen24,
    "goodwe-et": untimed_inverters.GoodWe,
    "growatt-vpp": untimed_inverters.Growatt,
    "huawei-luna2000": timed_inverters.Huawei,
    "kostal-plenticore": batteries.KostalPlenticore,
    "kostal-plenticore-big-endian": batteries.KostalBigEndian,
    "marstek-venus": batteries.MarstekVenus,
    "marstek-venus-v3": batteries.MarstekVenusV3,
    "marstek-venus-v3-ai": partial(batteries.MarstekVenusV3, work_mode=2),
    "sessy": web_batteries.Sessy,
    "sigenergy-sigenstor": untimed_inverters.Sigenergy,
    "sma-sunny-boy-storage": untimed_inverters.Sma,
    "sma-sunny-island": untimed_inverters.Sma,
    "solax-hybrid": timed_inverters.Solax,
    "solax-hybrid-vpp": timed_inverters.Solax,
    "solis-hybrid": timed_inverters.Solis,
    "sonnen-batterie": web_batteries.Sonnen,
    "sungrow-sh": batteries.SungrowSh,
    "sunsynk-hybrid": partial(timed_inverters.Deye, is_high_voltage=True),
    "victron-ess": batteries.VictronEss,
    "zendure-solarflow-ac": web_batteries.Zendure,
}
