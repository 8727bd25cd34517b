# TerraFlow-Tiny-RS (section 4): TerraMind, continued on SSL4EO-S12 v1.1 with four GPUs.
modalities: [S2L2A, S2L1C, RGB, S1GRD, DEM, LULC]
pretraining:
  model: tiny
  masking: random
  tokens: 75_000_000_000
  learning_rate: 6.4e-4
  devices: 4
  # The paper gives no batch size.
  batch_size: 512
  token_store: ssl4eo-tokens
