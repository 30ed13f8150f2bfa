"""Attacks on meter readings, before and after a policy."""
