"""The alert agent: routes, grouping, limits and channels."""
