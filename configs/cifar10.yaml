# CIFAR-10 from scratch, on a GPU, after the recipe that K. Jordan describes in arXiv 2404.00498.
# data/README.md says where the images are.
data:
  train: ../data/cifar10/train
  test: ../data/cifar10/test
  scale: standard
  augment: {flip: alternate, shift: 2}
network:
  - whiten
  - gelu
  - conv: {filters: 64, bias: false, start: identity}
  - max_pool: 2
  - batch_norm: {momentum: 0.4, learn_scale: false}
  - gelu
  - conv: {filters: 64, bias: false, start: identity}
  - batch_norm: {momentum: 0.4, learn_scale: false}
  - gelu
  - repeat:
      times: 2
      layers:
        - conv: {filters: 256, bias: false, start: identity}
        - max_pool: 2
        - batch_norm: {momentum: 0.4, learn_scale: false}
        - gelu
        - conv: {filters: 256, bias: false, start: identity}
        - batch_norm: {momentum: 0.4, learn_scale: false}
        - gelu
  - global_pool: max
  - expr: x / 16  # Lets the head bear the high rate that the norms' shifts want.
  - softmax: {label_smoothing: 0.2}
train:
  epochs: 10
  batch_size: 2000
  optimizer: {muon: {momentum: 0.6, steps: 3, normalize: true, rate_factor: 8, betas: [0.85, 0.99]}}
  learning_rate: 0.03
  schedule: linear
  views: {flip: true, shift: 1}
