# TerraFlow-Base-TDS (section 4): TerraMind, continued on SSL4EO-S12 v1.1 with four GPUs.
modalities: [S2L2A, S2L1C, RGB, S1GRD, DEM, LULC]
pretraining:
  model: base
  masking: tds
  tokens: 75_000_000_000
  learning_rate: 1.6e-4
  devices: 4
  # The paper gives no batch size.
  batch_size: 512
  token_store: ssl4eo-tokens
