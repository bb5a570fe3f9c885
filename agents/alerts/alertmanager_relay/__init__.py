"""Lets Alertmanager send its own alerts through Offkilter's channels, such as SMS (`alerts.inbound`).

The other direction, from Offkilter to Alertmanager, is `channels/alertmanager.py`.
"""
