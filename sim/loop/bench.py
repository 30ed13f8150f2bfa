"""A gateway wired to a plant."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from controller.config import Config
from controller.core.settings import Settings
from controller.service.loop import Loop
from controller.service.state_dir import StateDir
from controller.service.status import Status
from controller.service.store import Store
from firmware_bridge.address import Address, parse_address
from firmware_bridge.bridge import Bridge
from firmware_bridge.ports import Port, PortOpener
from firmware_bridge.profiles import RISKS
from sim.plant import Hardware, Home, Plant, SimulatedClock, connect
from sim.plant.rig import MemoryPort, Wiring
from sim.plant.wire import Bus

Tables = Mapping[str, Mapping[str, object]]

METER = "eastron-sdm630"
BATTERY = "kostal-plenticore"
CAR_METER_URL = "tcp://car.invalid"
MONDAY_S = 1_799_020_800
"""2027-01-04 00:00 UTC."""


class Bench:
    """The plant goes on, whether the gateway is running, stopped or dead."""

    def __init__(self, plant: Plant, clock: SimulatedClock, config: Config, open_port: PortOpener, key: int) -> None:
        self.plant = plant
        self.clock = clock
        self.config = config
        self._open_port = open_port
        self.bridge = Bridge(clock, open_port)
        self.state = StateDir(config.service.state_dir)
        self.state.create()
        with closing(Store(self.state)) as store:
            store.persistent.key = key
            store.save()

    def start(self, settings: Settings | None = None) -> Loop:
        """A new process on the same state. Leaving its `with` block is a clean stop; dropping it is a crash."""
        return Loop(self.config, self.bridge, self.clock, settings=settings, timeout_s=None)

    def reconnect(self) -> None:
        """Close the gateway's ports, as the end of its process does."""
        self.bridge.close()
        self.bridge = Bridge(self.clock, self._open_port)

    def tick(self, loop: Loop) -> Status:
        status = loop.tick()
        self.plant.battery.may_balance = status.balancing
        return status

    def ticks(self, loop: Loop, seconds: float) -> Iterator[Status]:
        until_s = self.clock.monotonic() + seconds
        while self.clock.monotonic() < until_s - 1e-6:
            yield self.tick(loop)
            loop.wait_for_tick()


@contextmanager
def open_bench(
    home: Home,
    hardware: Hardware,
    state_dir: Path,
    *,
    meter: str = METER,
    battery: str = BATTERY,
    car_meter: str | None = None,
    wiring: Wiring = "memory",
    tables: Tables | None = None,
    start_s: float = MONDAY_S,
    seed: int = 0,
) -> Iterator[Bench]:
    """The config describes `hardware` truly and accepts every risk. All else is as shipped, or as in `tables`."""
    clock = SimulatedClock(start_s)
    plant = Plant(home, clock, meter, battery, hardware, seed)
    with ExitStack() as stack:
        rig = stack.enter_context(connect(plant, wiring))
        described: Tables = {
            "meter": {"profile": meter, "url": rig.meter_url},
            "battery": {"profile": battery, "url": rig.battery_url, **_battery_keys(hardware)},
            "site": {"timezone": "UTC"},
            "service": {"state_dir": str(state_dir)},
        }
        car = Bus(plant.car_meter(car_meter), ("meter",), is_rtu=False) if car_meter else None
        if car:
            described = {**described, "big_load_meter": {"profile": car_meter, "url": CAR_METER_URL}}

        def open_port(address: Address) -> Port:
            return (
                MemoryPort(car, address) if car and address == parse_address(CAR_METER_URL) else rig.open_port(address)
            )

        given = tables or {}
        merged = {name: {**described.get(name, {}), **given.get(name, {})} for name in (*described, *given)}
        bench = Bench(plant, clock, Config.model_validate(merged), open_port, key=seed)
        stack.callback(bench.reconnect)
        yield bench


def _battery_keys(hardware: Hardware) -> dict[str, object]:
    return {
        "capacity_kwh": hardware.capacity_kwh,
        "max_charge_kw": hardware.max_charge_w / 1000,
        "max_discharge_kw": hardware.max_discharge_w / 1000,
        "round_trip_efficiency": hardware.round_trip_efficiency,
        "min_soc_percent": hardware.charge_window_percent[0],
        "max_soc_percent": hardware.charge_window_percent[1],
        "accept_risks": list(RISKS),
    }
