title: The best config of each benchmark
seeds: [101, 102, 103, 104, 105]
methods:
  Inverse-CMNIST: {config: ../inverse_cmnist/best.yaml}
  SquareMNIST: {config: ../square_mnist/best.yaml}
  Ten classes: {config: ../extended_cmnist/best.yaml}
  Ten classes, random mistakes: {config: ../extended_cmnist/best.yaml, data.wrong_class: random}
  PunctuatedSST-2: {config: ../punctuated_sst2/best.yaml}
  1 % conflicting: {config: ../colored_mnist/one_percent.yaml}
metrics:
  Average: test.accuracy
  Worst group: test.worst_group_accuracy
  Gap: partition.sufficiency_gap
