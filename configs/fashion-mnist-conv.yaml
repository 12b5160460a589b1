# Ten kinds of clothing with convolutions, for a GPU. data/README.md says how to get the files.
data:
  train: {inputs: ../data/fashion-mnist/train-images-idx3-ubyte.gz, labels: ../data/fashion-mnist/train-labels-idx1-ubyte.gz}
  test: {inputs: ../data/fashion-mnist/t10k-images-idx3-ubyte.gz, labels: ../data/fashion-mnist/t10k-labels-idx1-ubyte.gz}
  augment: {shift: 2, flip: true}
network:
  - repeat: {times: 2, layers: [conv: {filters: 64, bias: false}, batch_norm, relu]}
  - max_pool: 2
  - repeat: {times: 2, layers: [conv: {filters: 128, bias: false}, batch_norm, relu]}
  - max_pool: 2
  - repeat: {times: 2, layers: [conv: {filters: 256, bias: false}, batch_norm, relu]}
  - max_pool: 2
  - dropout: 0.3
  - softmax: {label_smoothing: 0.1}
train:
  epochs: 50
  batch_size: 250
  learning_rate: 3e-3
  warmup: 2
  weight_decay: 0.2
