# The paper's four losses on a network that a laptop trains in a minute, for any data.
# `frozen` is the Bayesian softmax with both s held at their starting values: whatever it gains
# comes from weighing the two tasks differently, and not from learning anything about noise.
models:
  sigmoid: paper/sigmoid
  bayesian_sigmoid: paper/bayesian_sigmoid
  softmax: paper/softmax
  bayesian_softmax: paper/bayesian_softmax
  frozen: {base: paper/bayesian_softmax, optimizer.sigma_rate: 0}
seeds: [0, 1, 2, 3, 4]
figure: [bayesian_sigmoid, bayesian_softmax]
settings:
  input: {grain_pixels: 32, crop: [160, 160]}
  augment: {rotation: 0, shear: 0, paste: 10}
  model:
    backbone: resnet18
    frozen_stages: 2
    top_level: 4
    width: 64
    head_depth: 1
    head_leak: 0.1
    head_init: he
    anchor_sizes: null
    anchor_scales: [1.0, 1.4, 2.0]
    anchor_ratios: [1.0]
  # As in the paper, s moves at the rate of the weights.
  optimizer: {rate: 1.5e-3, sigma_rate: 1.5e-3, backbone_rate_factor: 0.5, schedule: cosine}
  train: {steps: 400, batch_size: 4, log_every: 100, validate_every: 400, patience: null, precision: auto}
