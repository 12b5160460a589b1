# Features for the 8 × 8 digits, learnt without their labels: seconds on a laptop.
# The labels serve only to score the features on the test rows.
data:
  train: ../data/digits/train.csv
  test: ../data/digits/test.csv
  label: label
  shape: [8, 8, 1]
  scale: standard
  augment: {shift: 1, rotate: 14, stretch: 0.15, brightness: 0.3}
network:
  - conv: 16
  - relu
  - conv: 32
  - relu
  - max_pool: 2
  - dense: {size: 128, bias: false}
  - batch_norm
  - relu: {name: features}
  - dense: 64
  - index_learner: {temperature: 0.4}
train:
  epochs: 50
  batch_size: 128
  learning_rate: 3e-3
