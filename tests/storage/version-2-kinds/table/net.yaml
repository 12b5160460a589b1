data: {train: train.csv, valid: 0.2, label: kind, id: id, text: note}
network: [dense: 2, tanh, softmax]
train: {epochs: 3, learning_rate: 0.5, batch_size: 8, embedding_updates: sparse, optimizer: sgd}
