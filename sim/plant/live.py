"""Serving a plant in real time, to whatever connects."""

import errno
import signal
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from typing import TypeGuard

from controller.errors import InputError, RunError
from sim.plant.broker import BrokerClient
from sim.plant.device import ModbusDevice
from sim.plant.faults import SIDES, Side
from sim.plant.meters import InverterMeter
from sim.plant.plant import Plant
from sim.plant.profile_devices import MqttDevice
from sim.plant.server import Endpoint, open_endpoint, serve_all
from sim.plant.web import WebDevice
from sim.plant.wire import Bus

POLL_S = 0.05
"""The most by which a telegram or a delayed frame is sent late."""


@dataclass(frozen=True)
class Place:
    """How a config names and reaches one device."""

    profile: str
    port: int
    unit_id: int | None


@contextmanager
def listen(
    plant: Plant, wiring: str, places: Mapping[Side, Place], broker: str | None = None
) -> Iterator[list[Endpoint | BrokerClient]]:
    """Open the ports, and print the config that reaches them. `broker` is the URL that MQTT devices publish on."""
    for side, place in places.items():
        if isinstance(device := plant.device(side), ModbusDevice) and place.unit_id is not None:
            device.unit_id = place.unit_id
    one_bus = places["meter"].port == places["battery"].port != 0
    if one_bus:
        _check_can_share(plant)
    with ExitStack() as stack:
        endpoints: list[Endpoint | BrokerClient] = []
        for sides in [SIDES] if one_bus else [(side,) for side in SIDES]:
            bus, port = Bus(plant, sides, is_rtu=wiring != "tcp"), places[sides[0]].port
            if isinstance(plant.device(sides[0]), MqttDevice):
                endpoints.append(stack.enter_context(closing(BrokerClient(bus, broker))))
                continue
            try:
                endpoints.append(stack.enter_context(open_endpoint(bus, on_terminal=wiring == "pty", port=port)))
            except OSError as error:
                if error.errno != errno.EADDRINUSE:
                    raise
                raise RunError(f"port {port} is in use: stop what has it, or set --{sides[0]}-port") from None
        for endpoint in endpoints:
            for side in endpoint.bus.sides:
                device = plant.device(side)
                unit_id = f"unit_id = {device.unit_id}\n" if _speaks_modbus(device) else ""
                url = endpoint.bus.url(side, endpoint.url)
                print(f'[{side}]\nprofile = "{places[side].profile}"\nurl = "{url}"\n{unit_id}')
        yield endpoints


def serve(plant: Plant, endpoints: list[Endpoint | BrokerClient], duration_s: float, report_s: float) -> None:
    """Serve until the time is up, Ctrl-C or SIGTERM. Then print how the battery was treated."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    next_report_s = 0.0
    with suppress(KeyboardInterrupt):
        while plant.now_s < duration_s:
            if plant.now_s >= next_report_s:
                print(_report(plant), flush=True)
                next_report_s = (plant.now_s // report_s + 1) * report_s
            serve_all(endpoints, POLL_S)
    print(_summary(plant))


def _speaks_modbus(device: object) -> TypeGuard[ModbusDevice]:
    return isinstance(device, ModbusDevice) and not isinstance(device, WebDevice | MqttDevice)


def _check_can_share(plant: Plant) -> None:
    if isinstance(plant.meter, WebDevice) and isinstance(plant.battery, WebDevice):
        return
    if not (_speaks_modbus(plant.meter) and _speaks_modbus(plant.battery)):
        raise InputError("this meter cannot share a port with this battery: both must speak Modbus, or both HTTP")
    if plant.meter.unit_id == plant.battery.unit_id and not isinstance(plant.meter, InverterMeter):
        raise InputError(f"meter and battery are both unit {plant.meter.unit_id} on one bus: set --battery-unit-id")


def _report(plant: Plant) -> str:
    state = plant.state()
    faults = sorted({fault for side in SIDES for fault in plant.faults(side)})
    return (
        f"{plant.now_s:6.0f} s  load {state.load_w:6.0f} W  battery {state.battery_w:+6.0f} W  "
        f"grid {state.grid_w:6.0f} W  charge {state.soc_percent:5.1f} %  "
        + ", ".join(["steered" if state.forced else "own control", *faults])
    )


def _summary(plant: Plant) -> str:
    state = plant.state()
    violations = ", ".join(f"{kind} {count}" for kind, count in sorted(plant.violations.items())) or "none"
    return (
        f"Import {state.import_kwh:.3f} kWh, export {state.export_kwh:.3f} kWh "
        f"({state.battery_export_kwh:.3f} from the battery), curtailed {state.curtailed_kwh:.3f} kWh.\n"
        f"Write requests: {plant.writes}. Registers written to flash: {plant.flash_writes.total()}. "
        f"Violations: {violations}."
    )
