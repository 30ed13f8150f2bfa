"""Choosing a policy, its settings or a battery, by what each leaks and costs.

tradeoff  prices, options side by side, and the rule that picks one
attacks   the audit's attacks on a few homes
chunks    a quick replay of one long recording
advice    a tradeoff over the sensible settings
sizing    leak and cost by battery size
"""
