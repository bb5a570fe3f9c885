"""The score agent: frames in, anomalies and forecasts out, with checkpoints in a Faust table."""
