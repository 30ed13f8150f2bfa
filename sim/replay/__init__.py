"""Runs the controller on recordings.

`fleet.replay(homes, Setup(...))` gives a `Trace` for each home, and `scores.score` judges it.
"""
