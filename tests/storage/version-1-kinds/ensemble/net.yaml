data:
  train: train.csv
  valid: 0.05
  test: test.csv
  label: late
  id: id
  ignore: [cost, hours]
  bins: 3
network:
  - dense: 3
  - tanh
  - softmax: {class_weights: balanced}
train:
  epochs: 3
  batch_size: 16
  learning_rate: 0.02
  keep: last
  ensemble: 2
