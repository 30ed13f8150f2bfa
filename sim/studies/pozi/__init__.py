"""Pozi et al., "Shifting Dataset To Preserve Data Privacy"."""
