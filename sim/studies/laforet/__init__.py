"""Laforet, Olms, Biczok and Böhm: decisions on a stream from an ensemble of forecasts."""
