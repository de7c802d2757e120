# The default discovery against the published algorithm. Only the environments are evaluated.
title: Discovery on harder variants of ColoredMNIST
seeds: [101, 102, 103]
base:
  auto_precision: true
  data: ColoredMNIST
  model: ERM
  trainer.max_steps: 1
  trainer.limit_test_batches: 0
settings:
  Classes 84 to 16: {data.minority_share: 0.19}
  Classes 95 to 5: {data.minority_share: 0.05}
  Ten classes: {data.num_classes: 10}
  No label noise: {data.label_noise: 0}
  Tint 0.3: {data.tint: 0.3}
  Tint 0.1: {data.tint: 0.1}
methods:
  Default: {}
  Algorithm 1: {config: ../colored_mnist/algorithm1.yaml}
metrics: {Gap: partition.sufficiency_gap}
