"""An emulated home with a meter and a battery, reached through the gateway's own drivers.

The emulators take nothing from the device profiles and share no Modbus code with the drivers, so a mistake in one
shows against the other. Nothing here uses a thread: the plant catches up with its clock whenever it is asked something.
"""

from sim.plant.faults import Fault
from sim.plant.hardware import Hardware
from sim.plant.home import Home
from sim.plant.plant import Plant, PlantState
from sim.plant.rig import Rig, SimulatedClock, connect

__all__ = ["Fault", "Hardware", "Home", "Plant", "PlantState", "Rig", "SimulatedClock", "connect"]
