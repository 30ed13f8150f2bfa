"""Made-up homes built from appliances, and made-up solar and cars to add to real ones."""

from sim.synthetic.equipment import solar_kwh, with_car, with_solar
from sim.synthetic.home import demo_home, synthetic_home
from sim.synthetic.household import Household, random_household

__all__ = ["Household", "demo_home", "random_household", "solar_kwh", "synthetic_home", "with_car", "with_solar"]
