"""What the words in a column's name say about it. Every pattern is matched against `words(name)`."""

import re
from collections.abc import Sequence
from functools import lru_cache

from controller.errors import InputError
from sim.recordings.numbers import shown
from sim.recordings.series import Role
from sim.recordings.table import words

UNITS = {
    "kWh": r"kwh|kw h|kilowatt ?hours?",
    "Wh": r"wh|watt ?hours?",
    "kW": r"kw|kilowatts?",
    "W": r"w|watts?",
}
UNIT_UNSAID = r"power|leistung|puissance|vermogen|potencia|m ?wh?|joules?"
"""Such a column is not the plain wide table's kWh."""
TIME = (
    r"time|date|day|datetime|timestamp|stamp|tstp|ts|unix|epoch|utc|start|from|end|ending|until|period|interval|hour|minute|second"
    r"|datum|zeit|uhrzeit|zeitstempel|zeitpunkt|tijd|tijdstip|horodate|heure|fecha|hora"
)
END = r"end|ending|until|to"
METER = r"(meter|home|house|household|customer|site|lcl|data)( ?(id|number|no|name))?|id|mprn|mpan|nmi|ean|prm"
IMPORT = r"import|imports|imported|offtake|delivered|bezug|afname"
CONSUMPTION = r"consumption|consumed|usage|use|used|load|demand|verbrauch|verbruik|consommation|consumo"
OTHER_LOAD = r"net|grid|mains?|aggregate|total|power|energy|electricity|value|reading|quantity|volume|wert|valeur"
EXPORT = r"export|exports|exported|feed ?in|injection|returned|received|einspeisung|teruglevering|injectie"
SOLAR = r"solar|pv|generation|generated|gen|production|produced"
TARIFF = r"[tl][1-4]|(tariff|tarif|rate|phase) [1-4]|(off ?)?peak|day|night|high|low"
FILLER = (
    r"active|electric|electrical|mean|average|avg|meter|whole|house|home|real|in|per|half|hour|hh|interval|cumulative"
)
NOT_ELECTRICITY = (
    r"cost|price|charge|gas|m3|temp|temperature|humidity|voltage|volts?|amps?|frequency|reactive|k?varh?|kva|factor"
    r"|quality|status|flags?|issues|notes?|index|unnamed|column\d+|year|month|weekday|soc|percent"
)


@lru_cache(maxsize=4096)
def has(name: str | None, pattern: str) -> bool:
    return bool(re.search(rf"\b({pattern})\b", words(name)))


def is_exactly(name: str | None, pattern: str) -> bool:
    return bool(re.fullmatch(pattern, words(name)))


def unit_in(name: str | None) -> str | None:
    return next((unit for unit, pattern in UNITS.items() if has(name, rf"(?<!\bm )({pattern})")), None)


def names_a_quantity(name: str) -> bool:
    """Whether a name says what was measured, as `Usage (kWh)` does, and not where, as `house 7` does."""
    quantity = "|".join([*UNITS.values(), IMPORT, CONSUMPTION, OTHER_LOAD, EXPORT, SOLAR])
    return has(name, quantity) and is_exactly(name, rf"(\b({quantity}|{TARIFF}|{FILLER})\b ?)+")


def chosen_roles(source: str, names: Sequence[str], chosen: Sequence[str]) -> dict[str, Role]:
    """The roles of the columns that the user named."""
    roles = {}
    for choice in chosen:
        name = next((name for name in names if words(name) == words(choice)), None)
        if name is None:
            raise InputError(f"{source}: no column {choice!r}. There are {listed(names)}.")
        roles[name] = Role.IMPORT if len(chosen) == 1 else _outflow(name) or Role.IMPORT
    return roles


def roles_by_words(source: str, names: Sequence[str]) -> dict[str, Role]:
    """Which of a home's columns make up its load. Raises if the names leave it open."""
    if len(names) == 1:
        return {names[0]: Role.IMPORT}
    exports = [name for name in names if _outflow(name) is Role.EXPORT]
    solar = [name for name in names if _outflow(name) is Role.SOLAR]
    inflows = [name for name in names if not _outflow(name)]
    inflows = (
        [name for name in inflows if has(name, IMPORT)]
        or [name for name in inflows if names_a_quantity(name)]
        or [name for name in inflows if has(name, CONSUMPTION) and exports]
        or inflows
    )
    inflows, exports = _energy_before_power(inflows), _energy_before_power(exports)
    if not inflows or not _are_tariffs_of_one(inflows) or not _are_tariffs_of_one(exports):
        raise InputError(f"{source}: which of {listed(names)} is the home's load? Name it with --column.")
    roles = dict.fromkeys(inflows, Role.IMPORT)
    if has(inflows[0], "net"):
        return roles
    if exports:
        return roles | dict.fromkeys(exports, Role.EXPORT)
    return roles | dict.fromkeys(solar[:1] if has(inflows[0], CONSUMPTION) else [], Role.SOLAR)


def _outflow(name: str) -> Role | None:
    return Role.EXPORT if has(name, EXPORT) else Role.SOLAR if has(name, SOLAR) else None


def _energy_before_power(names: list[str]) -> list[str]:
    energy = [name for name in names if has(name, "k?wh|energy|tariff")]
    return (
        energy
        if all(has(name, "k?w|watts?|power|current") for name in names if name not in energy) and energy
        else names
    )


def _are_tariffs_of_one(names: Sequence[str]) -> bool:
    """Registers that differ only in their tariff or phase add up."""
    return len({re.sub(rf"\b({TARIFF})\b", "#", words(name)) for name in names}) <= 1


def listed(names: Sequence[str]) -> str:
    return ", ".join(shown(name) for name in names[:12]) + (", ..." if len(names) > 12 else "")
