data: {train: train.csv, valid: 0.25, label: late, weight: count}
network: [dense: 2, tanh, softmax: {class_weights: balanced}]
train: {epochs: 3, learning_rate: 0.02, batch_size: 8}
