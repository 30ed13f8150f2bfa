"""The emulator for each built-in profile."""

from collections.abc import Callable
from functools import partial

from sim.plant import batteries, meters
from sim.plant.battery import EmulatedBattery
from sim.plant.hardware import Hardware
from sim.plant.telegram_meters import P1Meter, SmlMeter

EmulatedMeter = meters.ModbusMeter | P1Meter | SmlMeter

METERS: dict[str, Callable[[], EmulatedMeter]] = {
    "dsmr-2": partial(P1Meter, None, period_s=10, baud=9600),
    "dsmr-4": partial(P1Meter, "1-3:0.2.8(42)", period_s=10),
    "dsmr-5": partial(P1Meter, "1-3:0.2.8(50)", period_s=1),
    "dsmr-belgium": partial(P1Meter, "0-0:96.1.4(50217)", period_s=1),
    "eastron-sdm120": meters.EastronSdm120,
    "eastron-sdm230": meters.EastronSdm120,
    "eastron-sdm630": meters.EastronSdm630,
    "eastron-sdm72": meters.EastronSdm72,
    "gavazzi-em24": meters.GavazziEm24,
    "gavazzi-em24-e1": meters.GavazziEm24Ethernet,
    "gavazzi-em340": meters.GavazziEm340,
    "shelly-pro-3em": meters.ShellyPro3em,
    "sml": SmlMeter,
    "sunspec-meter": meters.SunSpecMeter,
    "sunspec-meter-solaredge": meters.SolarEdgeMeter,
    "victron-gx": meters.VictronGxMeter,
}

BATTERIES: dict[str, Callable[[Hardware], EmulatedBattery]] = {
    "fronius-gen24": batteries.FroniusGen24,
    "kostal-plenticore": batteries.KostalPlenticore,
    "kostal-plenticore-big-endian": batteries.KostalBigEndian,
    "marstek-venus": batteries.MarstekVenus,
    "marstek-venus-v3": batteries.MarstekVenusV3,
    "sungrow-sh": batteries.SungrowSh,
    "victron-ess": batteries.VictronEss,
}
