# Tells three noisy shapes apart, in recordings of 32 to 64 steps. The table has a line for each step.
data:
  train: ../data/shapes/shapes.csv
  sequence: {by: recording, order: time}
  label: shape
  test: 0.3
network:
  - conv: {filters: 16, kernel: 7, stride: 2}
  - relu
  - gru: {size: 16, bidirectional: true}
  - global_pool: max
  - softmax
train:
  epochs: 20
  batch_size: 16
  learning_rate: 1e-2
