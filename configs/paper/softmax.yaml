# Softmax focal loss with a uniform background, and smooth L1.
# Every key that is left out has the paper's value: see docs/configuration.md.
seed: 0
model:
  head_init: normal
loss:
  classification: softmax_uniform
  bayesian: false
  alpha: 0.25
train:
  precision: float32
  steps: 100000  # early stopping ends it long before
  batch_size: 2
  log_every: 50
  checkpoint_every: 1000
