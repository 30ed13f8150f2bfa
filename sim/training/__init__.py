"""Trains the shipped steering networks across many homes. Needs the `train` extra; never runs on a gateway."""
