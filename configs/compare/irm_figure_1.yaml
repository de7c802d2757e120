# Choe, Ham and Park 2020, Figure 1. Each setting's name is |p1 - p2|.
title: IRM study, Figure 1, accuracy against the gap in color noise
seeds: [101, 102, 103]
base: {config: ../extended_cmnist/given_irm.yaml}
settings:
  0: {data.train_conflict: [0.2, 0.2]}
  0.05: {data.train_conflict: [0.225, 0.175]}
  0.1: {data.train_conflict: [0.25, 0.15]}
  0.3: {data.train_conflict: [0.35, 0.05]}
methods:
  ERM: {model.penalty_weight: 0}
  IRMv1: {}
metrics: {Train: train.accuracy, Test: test.accuracy}
