# Zare and Nguyen 2024, Table 4: Algorithm 1 on SquareMNIST with cross-entropy instead of GCE.
# With full batches, the first assignment follows six steps, which is too few to learn the square.
# The partition collapses for one seed.
title: FEED, Table 4, cross-entropy against GCE
seeds: [101, 102, 103]
base:
  config: ../colored_mnist/algorithm1.yaml
  auto_precision: true
  data: SquareMNIST
  discovery.partitioner.warmup_epochs: 5
settings:
  CE: {discovery.reference.q: 0}
  GCE: {}
  CE, small batches: {discovery.reference.q: 0, discovery.partitioner.batch_size: 4096}
  GCE, small batches: {discovery.partitioner.batch_size: 4096}
methods:
  IRM: {model: IRM}
  V-REx: {}
  GroupDRO: {model: GroupDRO}
metrics: {Average: test.accuracy, Worst group: test.worst_group_accuracy, Gap: partition.sufficiency_gap}
published:
  CE: {IRM: [36.8, 3.7, 0.5], V-REx: [33.7, 3.2, 0.5], GroupDRO: [35.6, 8.8, 0.5]}
  GCE: {IRM: [69.8, 65.0, 0.98], V-REx: [69.2, 63.4, 0.98], GroupDRO: [71.3, 65.0, 0.98]}
