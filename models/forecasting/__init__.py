"""Forecasts that combine several models, with intervals calibrated on their errors."""
