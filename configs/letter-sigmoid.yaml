# Letter recognition as it was done in the 1990s: sigmoid units and SGD with momentum.
data:
  train: ../data/letter/train.csv
  test: ../data/letter/test.csv
  label: letter
network:
  - dense: 256
  - sigmoid
  - dense: 128
  - sigmoid
  - softmax
train:
  epochs: 60
  batch_size: 64
  optimizer: {sgd: {momentum: 0.9, nesterov: true}}
  learning_rate: 0.3
  top_k: [1, 3]
