"""Predict with the pixel model."""
