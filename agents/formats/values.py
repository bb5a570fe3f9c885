"""What counts as a value."""

STATES = {
    **dict.fromkeys(("true", "on", "yes", "open"), 1.0),
    **dict.fromkeys(("false", "off", "no", "closed"), 0.0),
}
"""The words that two-state sensors report."""
