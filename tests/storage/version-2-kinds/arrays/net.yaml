data: {train: {file: train.npy, labels: labels.npy}, valid: 0.3, sequence: true, z_normalize: true}
network: [conv: 2, tanh, dropout: 0.2, global_pool, softmax]
train: {epochs: 3, learning_rate: 0.02, batch_size: 4}
