# Features for MNIST, learnt without its labels. They serve only to score the features on the test rows:
#   nettrain eval --layer features --neighbors-from 1000
data:
  train: {inputs: ../data/mnist/train-images-idx3-ubyte.gz, labels: ../data/mnist/train-labels-idx1-ubyte.gz}
  test: {inputs: ../data/mnist/t10k-images-idx3-ubyte.gz, labels: ../data/mnist/t10k-labels-idx1-ubyte.gz}
  augment: {shift: 2.8, rotate: 14, stretch: 0.2, brightness: 0.4}
network:
  - conv: {filters: 32, bias: false}
  - batch_norm
  - relu
  - max_pool: 2
  - conv: {filters: 64, bias: false}
  - batch_norm
  - relu
  - max_pool: 2
  - conv: {filters: 128, bias: false}
  - batch_norm
  - relu
  - max_pool: 2
  - dense: {size: 512, bias: false}
  - batch_norm
  - relu: {name: features}
  - dense: 128
  - index_learner: {temperature: 0.4}
train:
  epochs: 200
  batch_size: 1000
  learning_rate: 2e-3
