# FEED, then logit adjustment, both with a linear layer on frozen ResNet-50 features.
data:
  class_path: feedlight.datamodules.CelebA
  init_args:
    batch_size: 512
model:
  class_path: feedlight.modules.LogitAdjustment
  init_args:
    network: feedlight.networks.LinearProbe
    lr: 0.003
