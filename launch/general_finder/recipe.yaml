# The finder of `quick`, alone, on tiles that are drawn at its working scale.
base: quick
input:
  scale: 1.0
  crop: [160, 160]
augment:
  shift: 0.03
  zoom: 0.05
  colour: 0.1
  paste: 0
model:
  general_finder: false
  anchor_sizes: [30, 72]
namer:
  grains: 0
train:
  steps: 6000
  batch_size: 128
  log_every: 100
  validate_every: 6000
  checkpoint_every: 2000
detect:
  views: 1
