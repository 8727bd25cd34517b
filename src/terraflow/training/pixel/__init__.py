"""Train the pixel model."""
