"""Detectors, which turn scores and faults into findings, and the tracker, which turns those into records.

findings.py                           the types that pass between them
series_transitions.py, deviations.py  a series' value: spike, dip, shift, drift, pattern, stuck
device_transitions.py, joint.py       a device's metrics together: joint
breaches.py                           a forecast against a limit: breach
faults.py                             the sensor itself: silent, clock, out_of_range
tracker.py, magnitude.py              opening, peak, severity, updates, false alarms and closing
urgency.py                            an anomaly that goes on getting worse is critical
probation.py                          a new device needs more evidence to be critical
corroboration.py                      a device with many metrics needs more evidence
leaders.py                            one fault of a device as one incident: `part_of`

The detectors that compare the members of a group are in `aggregation`.
"""
