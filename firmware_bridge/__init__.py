"""Meters and batteries behind two small protocols.

Signs: grid power + is import, battery power + is charging. Start with `devices` (the protocols), `profiles` (the
catalogue) and `bridge` (which opens a profile at an address). Only `bridge` and what it imports load pymodbus.
"""
