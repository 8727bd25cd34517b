"""The pixel model: its description, its inputs and its answers."""
