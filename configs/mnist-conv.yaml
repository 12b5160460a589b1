# Handwritten digits with convolutions, for a GPU. data/README.md says how to get the files.
data:
  train: {inputs: ../data/mnist/train-images-idx3-ubyte.gz, labels: ../data/mnist/train-labels-idx1-ubyte.gz}
  test: {inputs: ../data/mnist/t10k-images-idx3-ubyte.gz, labels: ../data/mnist/t10k-labels-idx1-ubyte.gz}
  augment: {shift: 2, rotate: 14, zoom: 0.15}
network:
  - repeat: {times: 2, layers: [conv: {filters: 32, bias: false}, batch_norm, relu]}
  - max_pool: 2
  - repeat: {times: 2, layers: [conv: {filters: 64, bias: false}, batch_norm, relu]}
  - max_pool: 2
  - repeat: {times: 2, layers: [conv: {filters: 128, bias: false}, batch_norm, relu]}
  - global_pool
  - softmax: {label_smoothing: 0.1}
train:
  epochs: 60
  batch_size: 250
  learning_rate: 3e-3
  warmup: 1
  weight_decay: 0.05
