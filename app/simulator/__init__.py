"""A generated fleet of devices with labelled faults, for the demo, tests and benchmarks."""
