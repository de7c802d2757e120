# Zare and Nguyen 2024, Figure 4. Each setting's name is its label noise.
title: FEED, Figure 4, accuracy against label noise
seeds: [101, 102, 103]
base:
  auto_precision: true
  data: ColoredMNIST
  trainer.max_epochs: 5
  model: IRM
settings:
  0: {data.label_noise: 0}
  0.1: {data.label_noise: 0.1}
  0.25: {data.label_noise: 0.25}
  0.4: {data.label_noise: 0.4}
methods:
  FEED + IRM: {}
  EIIL + IRM: {discovery.partitioner: EIIL}
  Long EIIL + IRM: {discovery.partitioner: EIIL, discovery.partitioner.batch_size: 512, discovery.max_epochs: 10}
