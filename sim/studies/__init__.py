"""Experiments that run as one command each: see `sim.commands.study` for the list."""
