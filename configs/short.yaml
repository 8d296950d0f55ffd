# A first model in a third of the time of `quick`. The app's buttons use it.
base: quick
train:
  steps: 300
  checkpoint_every: 100
  validate_every: 300
