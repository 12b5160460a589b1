# Letter recognition with gated linear units. Each glu halves its input's width.
data:
  train: ../data/letter/train.csv
  test: ../data/letter/test.csv
  label: letter
network:
  - dense: 512
  - glu
  - dense: 512
  - glu
  - softmax
train:
  epochs: 40
  learning_rate: 5e-3
  weight_decay: 0.05
  top_k: [1, 3]
