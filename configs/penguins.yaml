# Three species of penguin, from a table with categories and missing cells.
data:
  train: ../data/penguins/penguins.csv
  test: 0.25
  label: species
network:
  - dense: 32
  - relu
  - softmax
train:
  epochs: 40
  batch_size: 32
  learning_rate: 5e-3
