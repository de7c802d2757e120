# Choe, Ham and Park 2020, Table 3.
title: IRM study, Table 3, the number of classes
seeds: [101, 102, 103]
base: {config: ../extended_cmnist/given_irm.yaml}
settings:
  2: {}
  5: {data.num_classes: 5}
  10: {data.num_classes: 10}
methods:
  ERM: {model.penalty_weight: 0}
  IRMv1: {}
  Grayscale: {model.penalty_weight: 0, data.tint: 0}
metrics: {Train: train.accuracy, Test: test.accuracy}
published:
  2: {ERM: [89.1, 19.6], IRMv1: [71.4, 67.6], Grayscale: [76.6, 71.6]}
  5: {ERM: [95.2, 41.0], IRMv1: [82.2, 62.0], Grayscale: [73.2, 71.7]}
  10: {ERM: [92.6, 39.2], IRMv1: [83.4, 58.6], Grayscale: [73.2, 71.9]}
