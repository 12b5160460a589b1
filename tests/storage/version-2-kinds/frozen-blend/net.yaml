data: {train: train, shape: [7, 7, 3]}
network: [{pretrained: someone/tiny, frozen: true}, dropout: 0.1, softmax]
train: {epochs: 3, learning_rate: 0.05, optimizer: sgd, batch_size: 2, folds: 2, blend: {network.0.frozen: [true, false]}}
