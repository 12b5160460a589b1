data: {train: rows.csv, label: y, ignore: 1}
network: [softmax]
train: {epochs: 1}
