# FEED, then IRM, both with a linear layer on frozen ResNet-50 features.
selection: last # The smallest validation cell is too noisy for model selection.
data:
  class_path: feedlight.datamodules.Waterbirds
  init_args:
    batch_size: 512
discovery:
  reference:
    init_args:
      # Unlike Adam, SGD follows the highest-variance feature direction, which is the background.
      network: feedlight.networks.LinearProbe
      optimizer: sgd
      weight_decay: 1
model:
  class_path: feedlight.modules.IRM
  init_args:
    network: feedlight.networks.LinearProbe
    # Small steps, because balanced batches repeat each sample of the small e2 many times.
    lr: 0.0003
    weight_decay: 30
    penalty_weight: 3
trainer:
  max_epochs: 10
