# Choe, Ham and Park 2020, Table 2.
title: IRM study, Table 2, the number of environments
seeds: [101, 102, 103]
base: {config: ../extended_cmnist/given_irm.yaml}
methods:
  ERM, 2: {data.train_conflict: [0.3, 0.1], model.penalty_weight: 0}
  IRMv1, 2: {data.train_conflict: [0.3, 0.1]}
  IRMv1, 3: {data.train_conflict: [0.3, 0.2, 0.1]}
  IRMv1, 5: {data.train_conflict: [0.3, 0.25, 0.2, 0.15, 0.1]}
  IRMv1, 5 uneven: {data.train_conflict: [0.3, 0.2, 0.19, 0.12, 0.1]}
  IRMv1, 10: {data.train_conflict: [0.3, 0.278, 0.256, 0.233, 0.211, 0.189, 0.167, 0.144, 0.122, 0.1]}
metrics: {Train: train.accuracy, Test: test.accuracy}
published:
  ERM, 2: [86.4, 28.5]
  IRMv1, 2: [72.0, 70.1]
  IRMv1, 3: [71.8, 69.6]
  IRMv1, 5: [72.2, 68.3]
  IRMv1, 5 uneven: [70.9, 68.5]
  IRMv1, 10: [72.2, 68.4]
