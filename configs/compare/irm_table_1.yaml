# Choe, Ham and Park 2020, Table 1.
title: IRM study, Table 1, the shape predicts better than the color
seeds: [101, 102, 103]
base: {config: ../extended_cmnist/given_irm.yaml}
settings:
  25 % noise: {data.train_conflict: [0.45, 0.35]}
  No noise: {data.label_noise: 0}
methods:
  ERM: {model.penalty_weight: 0}
  IRMv1: {}
  Grayscale: {model.penalty_weight: 0, data.tint: 0}
metrics: {Train: train.accuracy, Test: test.accuracy}
published:
  25 % noise: {ERM: [81.5, 61.6], IRMv1: [74.0, 71.6], Grayscale: [76.6, 71.6]}
  No noise: {ERM: [99.6, 92.7], IRMv1: [98.3, 91.0], Grayscale: [99.3, 97.9]}
