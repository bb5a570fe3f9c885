"""Shapes that repeat: by the clock and the calendar, or with a period of their own."""
