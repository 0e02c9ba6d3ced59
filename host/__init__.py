"""The driver, the Engine and the command line."""
