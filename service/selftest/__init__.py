"""Checking a device's driver: every kernel that the planner may choose, against plain NumPy."""
