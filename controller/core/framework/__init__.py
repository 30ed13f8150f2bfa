"""Laforet, Olms, Biczok and Böhm's framework: decisions on a stream from requirements and several forecasts.

requirements.py   what a decision must and should do (section 3.2)
penalty.py        any requirements: annealed penalties and Nelder-Mead (sections 4.1 and 5.4)
exact.py          convex requirements: the same problem as a quadratic programme
panel.py          the forecasters, and when to refit them (section 5.5)
ensemble.py       the weights (Algorithm 1), and all of it on one stream
"""
