# FEED, then logit adjustment, both with a linear layer on frozen ResNet-50 features.
selection: last # The smallest validation cell is too noisy for model selection.
data:
  class_path: feedlight.datamodules.Waterbirds
  init_args:
    batch_size: 512
model:
  class_path: feedlight.modules.LogitAdjustment
  init_args:
    network: feedlight.networks.LinearProbe
    lr: 0.001
