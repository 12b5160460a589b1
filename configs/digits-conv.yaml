# 8 × 8 handwritten digits with convolutions: seconds on a laptop.
data:
  train: ../data/digits/train.csv
  test: ../data/digits/test.csv
  label: label
  shape: [8, 8, 1]
  scale: standard
  augment: {shift: 0.7, rotate: 10, zoom: 0.1}
network:
  - conv: 16
  - relu
  - conv: 32
  - relu
  - max_pool: 2
  - dense: 128
  - relu
  - softmax
train:
  epochs: 30
  batch_size: 64
  learning_rate: 3e-3
