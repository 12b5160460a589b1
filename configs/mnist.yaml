# Handwritten digits. data/README.md says how to get the files.
data:
  train: {inputs: ../data/mnist/train-images-idx3-ubyte.gz, labels: ../data/mnist/train-labels-idx1-ubyte.gz}
  test: {inputs: ../data/mnist/t10k-images-idx3-ubyte.gz, labels: ../data/mnist/t10k-labels-idx1-ubyte.gz}
network:
  - dense: 800
  - relu
  - dropout: 0.2
  - dense: 800
  - relu
  - dropout: 0.2
  - softmax
train:
  epochs: 20
  weight_decay: 0.05
