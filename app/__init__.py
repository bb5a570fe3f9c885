"""The command line, settings, wiring, HTTP pages and file reading."""
