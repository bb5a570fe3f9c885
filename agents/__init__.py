"""The Faust agents and what they run."""
