# Ten kinds of clothing. data/README.md says how to get the files.
data:
  train: {inputs: ../data/fashion-mnist/train-images-idx3-ubyte.gz, labels: ../data/fashion-mnist/train-labels-idx1-ubyte.gz}
  test: {inputs: ../data/fashion-mnist/t10k-images-idx3-ubyte.gz, labels: ../data/fashion-mnist/t10k-labels-idx1-ubyte.gz}
network:
  - dense: 512
  - relu
  - dense: 256
  - relu
  - softmax
train:
  epochs: 10
