# Every objective and every discovery rule with default settings, and their run times.
title: All methods on ColoredMNIST
seeds: [101, 102, 103]
base:
  auto_precision: true
  data: ColoredMNIST
  trainer.max_epochs: 5
methods:
  ERM: {model: ERM}
  ClassBalancedERM: {model: ClassBalancedERM}
  GroupBalancedERM: {model: GroupBalancedERM}
  LogitAdjustment: {model: LogitAdjustment}
  IRM: {model: IRM}
  VREx: {model: VREx}
  GroupDRO: {model: GroupDRO}
  JTT: {model: JTT}
  LfF: {model: LfF}
  CVaR: {model: CVaR}
  SpectralDecoupling: {model: SpectralDecoupling}
  CORAL: {model: CORAL}
  Fish: {model: Fish}
  DFR: {model: DFR}
  AFR: {model: AFR}
  EIIL + GroupDRO: {model: GroupDRO, discovery.partitioner: EIIL}
  ErrorSet + GroupDRO: {model: GroupDRO, discovery.partitioner: ErrorSet}
  XRM + GroupDRO: {model: GroupDRO, discovery.partitioner: XRM}
  GEORGE + GroupDRO: {model: GroupDRO, discovery.partitioner: GEORGE}
  Random + GroupDRO: {model: GroupDRO, environments: random}
metrics:
  Average: test.accuracy
  Worst group: test.worst_group_accuracy
  Gap: partition.sufficiency_gap
  Discovery (s): seconds.discovery
  Training (s): seconds.training
