# Regression: the strength of concrete in megapascals, from its mixture and age.
data:
  train: ../data/concrete/concrete.csv
  valid: 0.1
  test: 0.2
  label: compressive_strength
network:
  - dense: 128
  - relu
  - dense: 128
  - relu
  - mse
train:
  epochs: 150
  batch_size: 32
  learning_rate: 5e-3
  weight_decay: 0.05
