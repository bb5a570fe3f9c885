"""The DeepSense pipeline: a deep belief network that learns how the metrics of a device relate."""
