# Choe, Ham and Park 2020, Figure 2. Each setting's name is the gap between the label noises.
title: IRM study, Figure 2, accuracy against the gap in label noise
seeds: [101, 102, 103]
base: {config: ../extended_cmnist/given_irm.yaml}
settings:
  0: {data.label_noise: [0.25, 0.25]}
  0.05: {data.label_noise: [0.275, 0.225]}
  0.2: {data.label_noise: [0.35, 0.15]}
methods:
  ERM: {model.penalty_weight: 0}
  IRMv1: {}
metrics: {Train: train.accuracy, Test: test.accuracy}
