"""The gateway service: the controller core, wired to real devices, a disk and systemd.

    Sensor -> Estimator -> Controller -> Supervisor -> Actuator
    read      estimate     decide, guard  supervise     send

`Loop` runs this line once a second, on any clock. Each stage hands a frozen value to the next and changes no other
stage. All that flows back is `Sent`, the record of what the last tick did.

`Daemon` adds what only a real process has: signals, the watchdog, the control socket and the background services.
The true load is the secret: no log line holds a reading, and every file is readable by its owner alone.
"""
