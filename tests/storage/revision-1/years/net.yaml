data: {train: rows.csv, label: 3}
network: [softmax]
train: {epochs: 1}
