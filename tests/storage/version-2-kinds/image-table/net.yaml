data: {train: train.csv, valid: 0.25, files: photo, label: price}
network: [conv: 2, tanh, global_pool, mse]
train: {epochs: 3, learning_rate: 0.02, batch_size: 2}
