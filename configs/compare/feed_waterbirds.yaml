# Zare and Nguyen 2024, the Waterbirds columns of Table 1, with a linear layer on frozen ResNet-50
# features instead of fine-tuning. Methods that define no environments use FEED's for selection.
title: FEED, Table 1, Waterbirds on frozen features
seeds: [101, 102, 103]
search:
  seeds: [0]
  grid: {model.lr: [0.0001, 0.0003, 0.001, 0.003]}
base: {config: ../waterbirds/feed.yaml, selection: worst_cell}
methods:
  ERM: {model: ERM, environments: none, selection: accuracy}
  ERM, worst cell: {model: ERM}
  LfF: {model: LfF}
  JTT: {model: JTT, discovery.partitioner: ErrorSet}
  GEORGE: {model: GroupDRO, discovery.partitioner: GEORGE}
  CVaR: {model: CVaR}
  Fish: {model: Fish}
  SD: {model: SpectralDecoupling}
  CORAL: {model: CORAL}
  EIIL + IRM: {model: IRM, discovery.partitioner: EIIL}
  EIIL + V-REx: {model: VREx, discovery.partitioner: EIIL}
  EIIL + GroupDRO: {model: GroupDRO, discovery.partitioner: EIIL}
  XRM + GroupDRO: {model: GroupDRO, discovery.partitioner: XRM}
  FEED + IRM: {model: IRM}
  FEED + V-REx: {model: VREx}
  FEED + GroupDRO: {model: GroupDRO}
  FEED + logit adjustment: {}
  GroupDRO: {model: GroupDRO, environments: true_groups}
metrics:
  Weighted: test.weighted_accuracy
  Worst group: test.worst_group_accuracy
  Average: test.accuracy
published:
  ERM: [97.3, 60.3]
  LfF: [91.2, 78.0]
  JTT: [93.3, 86.7]
  GEORGE: [95.7, 76.2]
  CVaR: [96.0, 75.9]
  Fish: [85.6, 64.0]
  SD: [76.8, 71.8]
  CORAL: [90.3, 79.8]
  EIIL + IRM: [90.3, 63.1]
  EIIL + V-REx: [89.7, 65.2]
  EIIL + GroupDRO: [96.9, 78.7]
  FEED + IRM: [92.3, 88.4]
  FEED + V-REx: [93.3, 88.6]
  FEED + GroupDRO: [90.0, 88.0]
  GroupDRO: [93.5, 91.4]
