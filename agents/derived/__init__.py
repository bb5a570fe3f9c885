"""Derived metrics and groups of devices."""
