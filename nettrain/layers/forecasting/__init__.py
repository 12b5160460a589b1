"""The layers that read a window on a series."""

from nettrain.layers.forecasting.lag_mix import LagMix
from nettrain.layers.forecasting.window import Recent, SeasonalNaive

__all__ = ["LagMix", "Recent", "SeasonalNaive"]
