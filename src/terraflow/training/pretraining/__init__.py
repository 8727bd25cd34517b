"""Temporal pretraining (TerraFlow, sections 3 and 4)."""
