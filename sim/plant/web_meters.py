"""The meter readers that answer over HTTP, each from its maker's API documents or its owners' captures."""

from urllib.parse import parse_qs, urlsplit

from sim.plant.meters import MeterSample
from sim.plant.web import NOT_FOUND, UNAUTHORIZED, WebDevice, WebRequest, WebResponse


class WebMeter(WebDevice):
    period_s = 1.0
    baud = 9600
    mains_powered = True

    def pages(self, grid: MeterSample) -> dict[str, object]:
        """What each GET gives."""
        raise NotImplementedError

    def refusal(self, request: WebRequest, grid: MeterSample) -> WebResponse | None:
        return None

    def respond(self, request: WebRequest, grid: MeterSample) -> WebResponse:
        pages = self.pages(grid) if request.method == "GET" else {}
        if request.target not in pages:
            return NOT_FOUND
        return self.refusal(request, grid) or WebResponse(pages[request.target])


def _by_phase(pattern: str, labels: str, grid: MeterSample) -> dict[str, float | None]:
    return {pattern.format(label): grid.shown(watts) for label, watts in zip(labels, grid.phases_w, strict=True)}


class HomeWizard(WebMeter):
    def pages(self, grid: MeterSample) -> dict[str, object]:
        data = {"smr_version": 50, "active_power_w": grid.shown(grid.power_w), "active_voltage_l1_v": grid.volts}
        return {"/api/v1/data": data | _by_phase("active_power_l{}_w", "123", grid)}


class HomeWizardV2(WebMeter):
    login = "2E9D3DA4BB7B4BB3B487A3E6B0E0A6F1"

    def pages(self, grid: MeterSample) -> dict[str, object]:
        data = {"protocol_version": 50, "power_w": grid.shown(grid.power_w), "voltage_l1_v": grid.volts}
        return {"/api/measurement": data | _by_phase("power_l{}_w", "123", grid)}

    def refusal(self, request: WebRequest, grid: MeterSample) -> WebResponse | None:
        return None if self.has_bearer_token(request) and request.headers.get("x-api-version") == "2" else UNAUTHORIZED


class Shelly3em(WebMeter):
    login = "admin:plant-password"
    SAMPLES_PER_NONCE = 60

    def pages(self, grid: MeterSample) -> dict[str, object]:
        status = {"id": 0, "a_voltage": grid.volts, "total_act_power": grid.shown(grid.power_w)}
        return {"/rpc/EM.GetStatus?id=0": status | _by_phase("{}_act_power", "abc", grid)}

    def refusal(self, request: WebRequest, grid: MeterSample) -> WebResponse | None:
        return self.digest_challenge(request, nonce=str(grid.number // self.SAMPLES_PER_NONCE))


class ShellyEm(WebMeter):
    def pages(self, grid: MeterSample) -> dict[str, object]:
        return {"/rpc/EM1.GetStatus?id=0": {"id": 0, "voltage": grid.volts, "act_power": grid.shown(grid.power_w)}}


class ShellyGen1(WebMeter):
    def pages(self, grid: MeterSample) -> dict[str, object]:
        return {
            "/status": {"emeters": [{"power": grid.shown(watts), "voltage": grid.volts} for watts in grid.phases_w]}
        }


class Tasmota(WebMeter):
    login = "admin:plant-password"

    def respond(self, request: WebRequest, grid: MeterSample) -> WebResponse:
        parts = urlsplit(request.target)
        query = {name: values[0] for name, values in parse_qs(parts.query).items()}
        if parts.path != "/cm":
            return NOT_FOUND
        if f"{query.get('user')}:{query.get('password')}" != self.login:
            return UNAUTHORIZED
        readings = {"Total_in": 1234.5, "Power_curr": grid.shown(grid.power_w)} | _by_phase("power_l{}", "123", grid)
        is_known = query.get("cmnd", "").lower() in ("status 8", "status 10")
        return WebResponse({"StatusSNS": {"SML": readings}} if is_known else {"Command": "Unknown"})


class EnphaseGateway(WebMeter):
    login = "eyJhbGciOiJFUzI1NiJ9.eyJhdWQiOiJwbGFudCJ9.c2lnbmF0dXJl"
    PRODUCTION, CONSUMPTION, STORAGE = 704643328, 704643584, 704643840
    measures = "net-consumption"

    def pages(self, grid: MeterSample) -> dict[str, object]:
        channels = [{"activePower": grid.shown(watts)} for watts in grid.phases_w]
        return {
            "/ivp/meters": [
                {"eid": self.PRODUCTION, "state": "enabled", "measurementType": "production"},
                {"eid": self.CONSUMPTION, "state": "enabled", "measurementType": self.measures},
            ],
            "/ivp/meters/readings": [
                {"eid": self.STORAGE, "activePower": 0.0},
                {"eid": self.PRODUCTION, "activePower": 123.4},
                {"eid": self.CONSUMPTION, "activePower": grid.shown(grid.power_w), "voltage": grid.volts}
                | {"channels": channels},
            ],
        }

    def refusal(self, request: WebRequest, grid: MeterSample) -> WebResponse | None:
        return None if self.has_bearer_token(request) else UNAUTHORIZED


class Evcc(WebMeter):
    """The plant has one meter, so here its two loadpoints share the grid's power."""

    def pages(self, grid: MeterSample) -> dict[str, object]:
        return {"/api/state": {"loadpoints": [{"chargePower": grid.shown(grid.power_w / 2)}] * 2, "pvPower": 0}}


class SessyP1(WebMeter):
    def pages(self, grid: MeterSample) -> dict[str, object]:
        details = {"status": "ok", "power_total": grid.shown(grid.power_w), "voltage_l1": round(grid.volts * 1000)}
        return {"/api/v2/p1/details": details}


class SonnenMeter(WebMeter):
    mains_powered = False

    def pages(self, grid: MeterSample) -> dict[str, object]:
        return {"/api/v2/status": {"GridFeedIn_W": grid.shown(-grid.power_w), "Uac": round(grid.volts)}}
