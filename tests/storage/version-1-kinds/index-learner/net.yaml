data:
  train: train.csv
  test: test.csv
  label: label
  shape: [4, 4, 1]
  scale: standard
  augment: {shift: 1, brightness: 0.2}
network:
  - dense: 4
  - tanh
  - index_learner
train:
  epochs: 3
  batch_size: 6
  learning_rate: 0.02
  keep: last
