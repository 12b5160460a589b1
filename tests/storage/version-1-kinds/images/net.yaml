data:
  train: train
  test: test
  augment: {shift: 1, flip: true}
network:
  - conv: 2
  - tanh
  - avg_pool: 2
  - softmax
train:
  epochs: 3
  batch_size: 2
  learning_rate: 0.02
  keep: last
