"""What users run: the commands, the Python API, the worker process and its page, and file reading."""
