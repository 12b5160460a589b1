data: {train: rows.csv, label: y}
network: [softmax]
train: {epochs: 1}
