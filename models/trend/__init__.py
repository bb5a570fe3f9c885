"""The test for a sustained trend, which the `trend` scorer and the comparison of a group's members share."""
