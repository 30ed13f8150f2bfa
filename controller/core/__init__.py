"""The controller without I/O: snapshots in, guarded commands out.

    Snapshot -> big loads -> integrator -> policy -> grid target -> tracker -> guard -> Command
                                          (each minute)            (each tick)

Signs: grid power is positive on import, battery power is positive when charging, and `grid = load + battery`.
Load is net of solar, so it may be negative. Battery power is measured on the AC side.

Arrays have one row per home. The gateway runs a batch of one; no row's result depends on another row.
"""
