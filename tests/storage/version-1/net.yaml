data:
  train: train.csv
  valid: valid.csv
  test: test.csv
  label: kind
  id: id
  ignore: size
network:
  - dense: {size: 12, name: first}
  - batch_norm
  - relu
  - dropout: 0.2
  - softmax
train:
  epochs: 4
  batch_size: 16
  learning_rate: 0.02
