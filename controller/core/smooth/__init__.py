"""The default policy. It draws each reading at random, about the minimum of one objective.

    public     what an attacker has anyway, and the prior that it gives for the next reading
    experts    what each reading would cost later, from the load
    decision   the weighted Nelder-Mead search over those and this interval's own costs, and the draw
    weighting  how much each expert counts in this home
    decoy      the made-up weekly routine that `mask` adds
    bound      the count of leaked bits
    policy     all of them together

The formulas are in `models.prior` and `models.steering`, which training shares. Energies are in kWh.
"""
