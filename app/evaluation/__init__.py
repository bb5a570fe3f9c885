"""Scorers side by side, against the labels in files."""
