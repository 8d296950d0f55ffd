# For a GPU: the recipe of `quick` on a larger network, with larger grains and more steps.
base: quick
seed: 0
input:
  grain_pixels: 64
  crop: [416, 416]
model:
  backbone: resnet50
  top_level: 5
  width: 128
  head_depth: 2
namer:
  grains: 8
  pixels: 128
  views: 8
optimizer:
  rate: 1.0e-3
  backbone_rate_factor: 0.3
train:
  steps: 10000
  batch_size: 16
  log_every: 100
  checkpoint_every: 1000
  validate_every: 1000
detect:
  views: 8
