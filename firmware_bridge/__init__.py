"""Meters and batteries."""
