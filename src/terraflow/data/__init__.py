"""Sensors, scenes, labels and splits, in NumPy and physical units."""
