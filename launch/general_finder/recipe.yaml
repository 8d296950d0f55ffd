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
  anchor_sizes: [30, 72]
namer:
  grains: 0
train:
  steps: 3000
  validate_every: 3000
  checkpoint_every: 500
detect:
  views: 1
