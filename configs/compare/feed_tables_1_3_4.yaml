# Zare and Nguyen 2024, Tables 1, 3 and 4. Rows with given environments and a large penalty are in
# feed_given.yaml. Methods that define no environments use FEED's for model selection.
title: FEED, Tables 1, 3 and 4
seeds: [101, 102, 103]
search: {seeds: [0], trials: 3}
base:
  auto_precision: true
  data: ColoredMNIST
  trainer.max_epochs: 5
settings:
  CMNIST: {}
  Inverse: {data: InverseColoredMNIST}
  Square: {data: SquareMNIST}
methods:
  ERM: {model: ERM, environments: none, selection: accuracy, search: {model.lr: [0.001, 0.003, 0.01]}}
  LfF: {model: LfF, search: {model.q: [0.1, 0.3, 0.7]}}
  JTT: {model: JTT, discovery.partitioner: ErrorSet, search: {model.repeats: [3, 6, 20]}}
  GEORGE: {model: GroupDRO, discovery.partitioner: GEORGE, search: &dro {model.step_size: [0.01, 0.1, 1]}}
  CVaR: {model: CVaR, search: {model.alpha: [0.1, 0.2, 0.4]}}
  Fish: {model: Fish, environments: given, search: {model.meta_lr: [0.05, 0.2, 0.5]}}
  SD: {model: SpectralDecoupling, search: {model.penalty_weight: [0.1, 1, 10]}}
  CORAL: {model: CORAL, environments: given, search: &weight {model.penalty_weight: [1, 10, 100]}}
  EIIL + IRM: {model: IRM, discovery.partitioner: EIIL, search: *weight}
  EIIL + V-REx: {model: VREx, discovery.partitioner: EIIL, search: *weight}
  EIIL + GroupDRO: {model: GroupDRO, discovery.partitioner: EIIL, search: *dro}
  Long EIIL + GroupDRO: # trains the reference model for 980 steps instead of 65
    model: GroupDRO
    discovery.partitioner: EIIL
    discovery.partitioner.batch_size: 512
    discovery.max_epochs: 10
    search: *dro
  FEED + IRM: {model: IRM, search: *weight}
  FEED + V-REx: {model: VREx, search: *weight}
  FEED + GroupDRO: {model: GroupDRO, search: *dro}
  GroupDRO: {model: GroupDRO, environments: true_groups, search: *dro}
published:
  CMNIST:
    ERM: [17.1, 8.9]
    LfF: [42.7, 33.2]
    JTT: [16.3, 12.5]
    GEORGE: [12.8, 9.2]
    CVaR: [33.2, 27.9]
    Fish: [46.9, 35.6]
    SD: [68.4, 62.3]
    CORAL: [65.1, 60.2]
    EIIL + IRM: [68.4, 16.7]
    EIIL + V-REx: [57.4, 14.7]
    EIIL + GroupDRO: [44.4, 35.2]
    FEED + IRM: [70.4, 69.7]
    FEED + V-REx: [71.1, 69.1]
    FEED + GroupDRO: [71.4, 71.0]
    GroupDRO: [71.4, 71.0]
  Inverse:
    ERM: [72.1, 68.1]
    LfF: [34.5, 13.3]
    JTT: [26.1, 18.1]
    CVaR: [38.4, 35.1]
    SD: [79.1, 74.9]
    EIIL + IRM: [42.8, 12.6]
    EIIL + V-REx: [42.5, 6.0]
    EIIL + GroupDRO: [12.9, 2.5]
    FEED + IRM: [85.6, 84.7]
    FEED + V-REx: [85.9, 85.2]
    FEED + GroupDRO: [86.1, 85.4]
    GroupDRO: [86.1, 85.4]
  Square:
    ERM: [37.3, 4.7]
    LfF: [46.1, 43.3]
    JTT: [47.6, 23.3]
    CVaR: [49.0, 40.1]
    EIIL + IRM: [57.0, 32.0]
    EIIL + V-REx: [58.9, 38.2]
    EIIL + GroupDRO: [67.6, 57.0]
    FEED + IRM: [69.8, 65.0]
    FEED + V-REx: [69.2, 63.4]
    FEED + GroupDRO: [71.3, 65.0]
    GroupDRO: [70.5, 67.8]
