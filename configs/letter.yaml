# Letter recognition: 26 capital letters from 16 measurements.
data:
  train: ../data/letter/train.csv
  test: ../data/letter/test.csv
  label: letter
network:
  - dense: 256
  - relu
  - dense: 256
  - relu
  - softmax
train:
  epochs: 40
  learning_rate: 5e-3
  weight_decay: 0.05
  top_k: [1, 3]
