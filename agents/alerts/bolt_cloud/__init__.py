"""The client of the Bolt IoT cloud, through which alerts light a module's LED and its sensors are read.

Reading pins is no part of alerting. It is here because reads and writes count against one API key's limit,
and the alert leader is the one process that can keep to it. The LED's channel is `channels/bolt.py`.
"""
