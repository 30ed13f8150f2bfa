"""Replays, attacks and studies that run the real controller on recorded homes."""
