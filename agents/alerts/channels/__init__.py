"""One channel a file. To add one, name it in `alerts.settings.AnyChannel`."""
