"""Numerics only: scorers, calibration and forecasts."""
