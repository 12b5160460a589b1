# Features for Letter, learnt without its labels. They serve only to score the features on the test rows.
data:
  train: ../data/letter/train.csv
  test: ../data/letter/test.csv
  label: letter
network:
  - dense: 256
  - relu
  - dense: 64
  - index_learner
train:
  epochs: 20
  batch_size: 500
  top_k: [1, 5]
