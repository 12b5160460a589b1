data: {train: train.csv, label: size}
network: [columns: {size: 2, width: 1}, dense: 2, tanh, mse]
train: {epochs: 3, learning_rate: 0.02, batch_size: 6, folds: 2, blend: {network.1.dense: [2, 3], data.scale: [standard, robust]}}
