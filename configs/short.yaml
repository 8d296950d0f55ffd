# A first model in under a third of the steps of `quick`. The app's buttons use it.
base: quick
train:
  steps: 300
  checkpoint_every: 100
  validate_every: 300
