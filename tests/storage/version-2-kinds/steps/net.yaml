data: {train: train.csv, valid: 0.2, sequence: {by: patient, order: time}, label: stage}
network: [lstm: {size: 2, bidirectional: true}, softmax]
train: {epochs: 3, learning_rate: 0.02, batch_size: 3}
