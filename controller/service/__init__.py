"""The gateway service: the controller core, wired to real devices, a disk and systemd.

    Sensor -> Gauge -> Controller -> Helm -> battery          `Loop` runs this once a second, on any clock.
                           |           |
                        Journal     Custody                   What must outlive the process.

`Daemon` adds what only a real process has: signals, the watchdog, the control socket and the side services.
The true load is the secret: no log line holds a reading, and every file is readable by its owner alone.
"""
