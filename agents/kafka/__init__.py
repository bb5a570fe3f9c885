"""Connections, topics, and the adapter that hands whole batches to agents."""
