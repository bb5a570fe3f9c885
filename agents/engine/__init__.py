"""Readings in, anomalies and forecasts out. It reads no clock and knows nothing of Kafka."""
