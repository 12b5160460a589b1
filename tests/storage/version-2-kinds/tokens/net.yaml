data: {train: train.csv, valid: 0.2, text: question, tokens: words, label: kind}
network: [embedding: 4, attention: 2, global_pool, softmax]
train: {epochs: 3, learning_rate: 0.5, batch_size: 4, optimizer: sgd}
