"""TerraMind's public files: the one place that knows their layout."""
