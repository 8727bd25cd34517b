"""The model folder, pretrained weights, and the way from observations to network input."""
