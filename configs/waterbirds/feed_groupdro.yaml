# FEED, then GroupDRO, both with a linear layer on frozen ResNet-50 features.
selection: last
data:
  class_path: feedlight.datamodules.Waterbirds
  init_args:
    batch_size: 512
discovery:
  partitioner:
    init_args:
      e2_threshold: 0.3 # Otherwise the objective oversamples birds that are merely hard.
model:
  class_path: feedlight.modules.GroupDRO
  init_args:
    network: feedlight.networks.LinearProbe
    lr: 0.0001
    weight_decay: 30
    step_size: 0.1
