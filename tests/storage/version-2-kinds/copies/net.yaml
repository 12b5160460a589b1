data: {train: train.csv, test: 0.2, label: kind}
network: [dense: 2, tanh, softmax]
train: {epochs: 3, learning_rate: 0.02, batch_size: 10, folds: 3}
