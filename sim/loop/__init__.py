"""Software in the loop: the gateway service's own loop and drivers, against `sim.plant` on a simulated clock."""
