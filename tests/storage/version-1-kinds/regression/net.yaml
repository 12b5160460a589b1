data:
  train: train.csv
  test: test.csv
  label: [cost, hours]
  id: id
  ignore: [late, town]
  scale: robust
network:
  - dense: 3
  - tanh
  - mse
train:
  epochs: 3
  batch_size: 16
  learning_rate: 0.02
  keep: last
