"""Laforet's nine point forecasters. Each serves one stream, which may be zero or negative and may have gaps."""

from collections.abc import Callable, Mapping

from models.forecasters.base import Forecaster, History
from models.forecasters.naive import FloatingAverage, PreviousDay, PreviousWeek
from models.forecasters.network import NeuralNetwork
from models.forecasters.patterns import PatternSequence, WeekdayPatternSequence
from models.forecasters.smoothing import DoubleSeasonalSmoothing, DoubleSmoothing, SimpleSmoothing

__all__ = ["FORECASTERS", "Forecaster", "Forecasters", "History"]

Forecasters = Mapping[str, Callable[[], Forecaster]]

FORECASTERS: Forecasters = {
    "ses": SimpleSmoothing,
    "des": DoubleSmoothing,
    "dses": DoubleSeasonalSmoothing,
    "psf": PatternSequence,
    "psf-temporal": WeekdayPatternSequence,
    "ann": NeuralNetwork,
    "floating-average": FloatingAverage,
    "previous-day": PreviousDay,
    "previous-week": PreviousWeek,
}
