# A network small enough to learn the demo's drawn slides from random weights.
base: quick
seed: 0
input:
  grain_pixels: 26
  crop: [128, 128]
model:
  backbone: resnet10
  backbone_width: 16
  weights: null
  frozen_stages: 0
  width: 32
namer:
  grains: 2
  pixels: 48
  rate_factor: 1.0
  views: 1
optimizer:
  rate: 3.0e-3
train:
  steps: 800
  batch_size: 8
  log_every: 100
  checkpoint_every: 400
  validate_every: 800
detect:
  border: 0
  views: 1
