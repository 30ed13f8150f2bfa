"""Laforet, Buchmann and Böhm: decisions on a stream from an ensemble of forecasts."""
