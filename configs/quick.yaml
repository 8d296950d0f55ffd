# Minutes on a laptop's CPU, for any number of taxa. Scale and anchors are fitted to the grains.
seed: 0
input:
  grain_pixels: 32
  crop: [128, 128]
augment:
  rotation: 0.0  # The finder's boxes are tighter without it. The namer has its own.
  shear: 0.0
  zoom: 0.05
  colour: 0.08
  round_grains: true
  paste: null
model:
  backbone: resnet18
  frozen_stages: 1
  top_level: 4
  width: 64
  head_depth: 1
  head_leak: 0.1
  anchor_sizes: null
  anchor_scales: [1.0]
  anchor_ratios: [1.0]
  edge_sigma: true
namer:
  grains: 6
  pixels: 80
  aspect: null
  rate_factor: 0.75
  smoothing: 0.1
  second_view_below: 0.8
  second_look: null
loss:
  classification: softmax
  sigma: measures
  alpha: 1.0
  gamma: 1.0
  box_weight: 0.03
  iou_weight: 1.0
  matcher: atss
optimizer:
  kernels: muon
  rate: 1.0e-3
  finder_rate_factor: null
  sigma_rate: 0.05
  weight_decay: 0.05
  clip_norm: 0.05
  schedule: cosine
  average: 0.1
train:
  steps: 1000
  batch_size: 8
  log_every: 20
  checkpoint_every: 250
  validate_every: 1000
  patience: null
detect:
  min_score: 0.02
  max_detections: 1000
  border: 16
  drop_fragments: true
  box_voting: true
  sigma_penalty: 15
