# Takes the noise out of 8 × 8 handwritten digits, through a picture of half the size: seconds on a laptop.
data:
  train: ../data/digits/train.csv
  test: ../data/digits/test.csv
  ignore: label
  shape: [8, 8, 1]
  scale: standard
  augment: {noise: 0.5}
network:
  - conv: 16
  - {relu: {}, name: down}
  - max_pool: 2
  - conv: 32
  - relu
  - {upsample: 2, name: up}
  - concat: [up, down]
  - conv: 16
  - relu
  - reconstruct
train:
  epochs: 20
  batch_size: 32
  learning_rate: 0.01
