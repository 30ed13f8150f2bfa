"""What a series is to its home, and which role the words of a name suggest."""

from enum import Enum

from controller.tables.words import UNIT_SCALES


class Role(Enum):
    IMPORT = "import"
    EXPORT = "export"
    NET = "net"
    """Import less export, or the other way round."""
    CONSUMPTION = "consumption"
    """All that the house uses, wherever it comes from."""
    SOLAR = "solar"
    CHARGE = "charge"
    DISCHARGE = "discharge"
    BATTERY = "battery"
    """Charge less discharge, or the other way round."""
    SOC = "state of charge"
    UNNAMED = "unnamed"
    """An amount of electricity with no word on its direction."""
    CHANNEL = "channel"
    """Kept by name, with no effect on the load."""
    OTHER = "other"


SIGNS = {
    **dict.fromkeys([Role.IMPORT, Role.NET, Role.CONSUMPTION, Role.DISCHARGE], 1),
    **dict.fromkeys([Role.EXPORT, Role.SOLAR, Role.CHARGE, Role.BATTERY], -1),
}
"""In the load, which is import - export - charge + discharge, or else consumption - solar."""

BATTERY_ROLES = (Role.CHARGE, Role.DISCHARGE, Role.BATTERY)


# Groups of the concepts in `words.toml`.
UNITS = frozenset(UNIT_SCALES)
DIRECTIONS = frozenset({"import", "export", "delivered", "consumption", "solar", "self_use", "grid", "net", "circuit"})
DIRECTIONS |= {"mains", "battery", "charge", "discharge", "soc"}
QUANTITIES = DIRECTIONS | {"value", "energy", "power", "register", "total", "part"}

RULES = (
    ("soc", Role.SOC),
    ("battery percent", Role.SOC),
    *((concept, Role.OTHER) for concept in ("other", "price", "percent", "extreme", "self_use")),
    ("circuit", Role.CHANNEL),
    ("battery grid", Role.OTHER),  # Only a share of either flow.
    ("battery solar", Role.OTHER),
    ("charge discharge", Role.BATTERY),
    ("discharge", Role.DISCHARGE),
    ("charge", Role.CHARGE),
    *((f"battery {concept}", Role.DISCHARGE) for concept in ("start", "import")),
    ("battery end", Role.CHARGE),
    ("battery", Role.BATTERY),
    ("import export", Role.NET),
    ("net import", Role.NET),
    ("export", Role.EXPORT),
    ("import", Role.IMPORT),
    *((f"{grid} start", Role.IMPORT) for grid in ("grid", "net")),
    *((f"{grid} {concept}", Role.EXPORT) for grid in ("grid", "net") for concept in ("end", "solar")),
    ("grid consumption", Role.IMPORT),
    ("net", Role.NET),
    ("grid", Role.NET),
    ("solar consumption", Role.OTHER),
    ("solar", Role.SOLAR),
    ("consumption", Role.CONSUMPTION),
    ("mains", Role.NET),
)
"""The first rule whose concepts are all in a name gives its role. `start` and `end` are also `from` and `to`."""


def role_of(says: frozenset[str]) -> Role:
    if says & {"status", "year", "month"} and not says & (DIRECTIONS | {"kWh", "Wh"}):
        return Role.OTHER
    return next((role for concepts, role in RULES if says.issuperset(concepts.split())), Role.UNNAMED)


def choice_in(option: str) -> tuple[str, Role | None, int]:
    """The name, role and sign in `--column NAME`, `NAME=export` or `NAME=-solar`."""
    name, _, role = option.rpartition("=")
    roles = {each.value: each for each in SIGNS}
    if name and role.removeprefix("-") in roles:
        return name, roles[role.removeprefix("-")], -1 if role.startswith("-") else 1
    return option, None, 1
