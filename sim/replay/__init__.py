"""Runs the controller on recordings: `replay` gives a `Trace` for each home, and `score` judges it."""
