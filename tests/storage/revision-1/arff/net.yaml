data: {train: rows.arff, label: y}
network: [softmax]
train: {epochs: 1}
