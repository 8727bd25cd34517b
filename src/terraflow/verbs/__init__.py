"""What users call. Each verb only wires the other packages together."""
