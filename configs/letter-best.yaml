# A more accurate network for Letter. The settings were chosen on a fifth of the training rows
# (data.valid=0.2 train.keep=last), without the test rows. This trains on all of them.
data:
  train: ../data/letter/train.csv
  test: ../data/letter/test.csv
  label: letter
network:
  - repeat:
      times: 3
      layers:
        - dense: 512
        - batch_norm
        - relu
        - dropout: 0.1
  - softmax: {label_smoothing: 0.1}
train:
  epochs: 100
  learning_rate: 3e-3
  weight_decay: 0.05
  top_k: [1, 3]
