"""The exports that are recognised by their header."""

from sim.recordings.formats.layout import Flow, Layout
from sim.recordings.formats.reshape import one_row_a_period, one_row_a_reading, policies_side_by_side
from sim.recordings.series import Role

IMPORT, EXPORT = Flow(Role.IMPORT), Flow(Role.EXPORT)

KNOWN_LAYOUTS = (
    Layout(
        "Loadveil trace",
        needs=("time", "load kwh", "battery kwh", "grid kwh"),
        prepare=policies_side_by_side,
        meter="meter id",
        time=("time",),
        flows={"load kwh": IMPORT, ".*kwh": Flow(Role.CHANNEL)},
    ),
    Layout(
        "ESB Networks",
        needs=("read type", "read value"),
        meter="mprn",
        time=("read date and end time",),
        label="read type",
        value="read value",
        flows={
            "active import interval.*": Flow(Role.IMPORT, name="import"),
            "active export interval.*": Flow(Role.EXPORT, name="export"),
        },
        stamps_at_end=True,
        date_order="dmy",
        timezone="Europe/Dublin",
    ),
    Layout(
        "Low Carbon London",
        needs=("lc ?l ?id", ".*kwh hh.*"),
        meter="lc ?l ?id",
        time=("date ?time|tstp",),
        flows={".*kwh hh.*": Flow(Role.IMPORT, name="load")},
        date_order="dmy",
        timezone="Europe/London",
        stamp_zone="UTC",
    ),
    Layout(
        "Ausgrid solar homes",
        needs=("customer", "consumption category", "date"),
        prepare=one_row_a_reading,
        meter="customer",
        time=("date", "start time"),
        label="consumption category",
        value="value",
        flows={"gc|cl": Flow(Role.IMPORT, "kWh"), "gg": Flow(Role.SOLAR, "kWh")},
        date_order="dmy",
        timezone="Etc/GMT-10",  # Every day has 48 columns, so a clock without changes keeps them all.
    ),
    Layout(
        "Green Button CSV",
        needs=("energy consumption time period", "usage.*"),
        prepare=one_row_a_period,
        time=("start",),
        label="direction",
        value="usage.*",
        flows={"import|net": IMPORT, "export": EXPORT},
        date_order="mdy",
    ),
    Layout(
        "Octopus Energy",
        needs=("consumption kwh", "end"),
        time=("start",),
        flows={"consumption kwh": IMPORT},
        date_order="dmy",
        timezone="Europe/London",
    ),
    Layout(
        "Enedis",
        needs=("valeur",),
        meter="identifiant prm",
        time=("horodate",),
        flows={"valeur": Flow(Role.IMPORT, "W")},
        unit_column="unite",
        stamps_at_end=True,
        date_order="dmy",
        timezone="Europe/Paris",
    ),
    Layout(
        "Fluvius",
        needs=("register", "volume"),
        meter="ean( code)?",
        time=("from date|van datum", "from time|van tijdstip"),
        label="register",
        value="volume",
        unit_column="unit|eenheid",
        flows={
            ".*(reacti|capaciti|inducti).*": None,
            "(offtake|afname).*": Flow(Role.IMPORT, name="offtake"),
            "(injection|injectie).*": Flow(Role.EXPORT, name="injection"),
        },
        date_order="dmy",
        timezone="Europe/Brussels",
    ),
    Layout(
        "Home Assistant history",
        needs=("entity id", "state"),
        time=("last changed",),
        label="entity id",
        value="state",
        cumulative=None,
        logged_on_change=True,
    ),
    Layout(
        "HomeWizard",
        needs=("import t1 kwh", "export t1 kwh"),
        time=("time",),
        flows={r"import t\d kwh": IMPORT, r"export t\d kwh": EXPORT},
        cumulative=True,
        date_order="dmy",
        timezone="Europe/Amsterdam",
    ),
    Layout(
        "Smart*",
        needs=("use kw",),
        time=("date time",),
        flows={"use kw": IMPORT, "gen kw": Flow(Role.SOLAR), "grid kw": None, ".* kw": Flow(Role.CHANNEL)},
        date_order="mdy",
        timezone="America/New_York",
    ),
    *(
        Layout(
            "REFIT-style table",
            needs=("aggregate",),
            time=(time,),
            flows={"aggregate": Flow(Role.IMPORT, "W"), "time|issues": None, ".*": Flow(Role.CHANNEL, "W")},
            zero_is_gap=True,
            date_order="dmy",
            timezone=timezone,
        )
        for time, timezone in (("unix", "Europe/London"), ("time", "UTC"))
    ),
    Layout(
        "UCI household",
        needs=("global active power",),
        time=("date", "time"),
        flows={"global active power": Flow(Role.IMPORT, "kW"), r"sub metering \d": Flow(Role.CHANNEL, "Wh")},
        date_order="dmy",
        timezone="Etc/GMT-1",  # Its days all have 1,440 minutes.
    ),
)
