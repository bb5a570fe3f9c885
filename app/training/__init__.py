"""`offkilter train`: from history to the bundles that a configuration names."""
