"""The Bolt cloud: its API, its call budget, and polling pins for readings."""
