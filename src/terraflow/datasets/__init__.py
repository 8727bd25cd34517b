"""Datasets, as scenes."""
