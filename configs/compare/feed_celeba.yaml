# Zare and Nguyen 2024, the CelebA columns of Tables 1 and 2, with a linear layer on frozen
# ResNet-50 features instead of fine-tuning. Methods that define no environments use FEED's for
# selection. `image_size` suits 64 x 64 images: remove it for the originals.
title: FEED, Tables 1 and 2, CelebA on frozen features
seeds: [111, 112, 113]
base: {config: ../celeba/feed.yaml, data.image_size: 112}
methods:
  ERM: {model: ERM, environments: none, selection: accuracy}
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
  FEED + IRM: {model: IRM}
  FEED + V-REx: {model: VREx}
  FEED + GroupDRO: {model: GroupDRO}
  FEED + logit adjustment: {}
  GroupDRO: {model: GroupDRO, environments: true_groups}
  Logit adjustment: {environments: true_groups}
metrics:
  Average: test.accuracy
  Worst group: test.worst_group_accuracy
  Women, not blond: partition.groups.0.share_of_group.0
  Men, not blond: partition.groups.1.share_of_group.0
  Women, blond: partition.groups.2.share_of_group.0
  Men, blond: partition.groups.3.share_of_group.0
published:
  ERM: [95.6, 47.2]
  LfF: [85.1, 72.2]
  JTT: [88.0, 81.1]
  GEORGE: [94.6, 54.9]
  CVaR: [82.5, 64.4]
  Fish: [93.1, 61.2]
  SD: [91.6, 83.2]
  CORAL: [93.8, 76.9]
  EIIL + IRM: [72.5, 54.0]
  EIIL + V-REx: [76.4, 54.9]
  EIIL + GroupDRO: [90.7, 71.3]
  FEED + IRM: [86.0, 81.3]
  FEED + V-REx: [86.9, 83.7, 95.5, 99.5, 82.8, 30.5]
  FEED + GroupDRO: [87.3, 84.3]
  GroupDRO: [92.9, 88.9]
