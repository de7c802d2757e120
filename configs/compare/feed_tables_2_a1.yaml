# Zare and Nguyen 2024. Table 2 is the fraction of each group that is in e1. Table A1 is the
# fraction of each (environment, class) cell that is aligned with the shortcut. Only the
# environments are evaluated.
title: FEED, Tables 2 and A1
seeds: [101, 102, 103]
base: {auto_precision: true, model: ERM, trainer.max_steps: 1, trainer.limit_test_batches: 0}
settings:
  CMNIST: {data: ColoredMNIST}
  Square: {data: SquareMNIST}
methods:
  Given: {environments: given, data.train_conflict: [0.1, 0.2]}
  FEED: {}
  EIIL: {discovery.partitioner: EIIL}
  Long EIIL: {discovery.partitioner: EIIL, discovery.partitioner.batch_size: 512, discovery.max_epochs: 10}
metrics:
  y0 a0 in e1: partition.groups.0.share_of_group.0
  y0 a1 in e1: partition.groups.1.share_of_group.0
  y1 a0 in e1: partition.groups.2.share_of_group.0
  y1 a1 in e1: partition.groups.3.share_of_group.0
  a0 of e1 y0: partition.groups.0.share_of_cell.0
  a0 of e2 y0: partition.groups.0.share_of_cell.1
  a1 of e1 y1: partition.groups.3.share_of_cell.0
  a1 of e2 y1: partition.groups.3.share_of_cell.1
  Gap: partition.sufficiency_gap
published:
  CMNIST:
    Given: [null, null, null, null, 90, 80, 90, 80, 0.1]
    FEED: [100, 0, 0, 100, 100, 0, 100, 0, 1]
    EIIL: [null, null, null, null, 93, 7, 94, 11, 0.83]
  Square:
    FEED: [null, null, null, null, 99.9, 5.0, 99.7, 1.4, 0.98]
    EIIL: [null, null, null, null, 85.2, 9.7, 84.9, 10.4, 0.74]
