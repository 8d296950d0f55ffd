# A small RetinaNet that names grains itself: what the ablations and torchvision are compared with.
seed: 0
input:
  grain_pixels: 52
  crop: [224, 224]
augment:
  rotation: 0.785  # with the quarter turns, any angle
  shear: 0.0
  zoom: 0.05  # little, since size tells taxa apart
  colour: 0.2
  round_grains: true
  paste: 10
model:
  backbone: resnet18
  frozen_stages: 2
  top_level: 4
  width: 64
  head_depth: 1
  head_leak: 0.1
  anchor_sizes: null
  anchor_scales: [1.0]
  anchor_ratios: [1.0]
  edge_sigma: true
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
  rate: 1.5e-3
  sigma_rate: 0.05
  weight_decay: 0.05
  clip_norm: 0.05
  schedule: cosine
  average: 0.1
train:
  steps: 1000
  batch_size: 4
  log_every: 20
  checkpoint_every: 250
  validate_every: 500
  patience: null
detect:
  min_score: 0.02
  max_detections: 1000
  views: 2
