# The paper's three tables and its figure: 4 models × 3 sets × 5 seeds, on POLLEN20L-det.
models:
  sigmoid: paper/sigmoid
  bayesian_sigmoid: paper/bayesian_sigmoid
  softmax: paper/softmax
  bayesian_softmax: paper/bayesian_softmax
subsets: [pollen20l, pollen13l, honey8]
seeds: [0, 1, 2, 3, 4]
split_by: random  # as in the paper; --split-by content keeps near-duplicates together
figure: [bayesian_sigmoid, bayesian_softmax]
