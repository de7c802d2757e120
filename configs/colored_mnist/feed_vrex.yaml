# FEED, then V-REx, with the papers' MLP.
auto_precision: true
data:
  class_path: feedlight.datamodules.ColoredMNIST
discovery:
  reference:
    init_args:
      network:
        class_path: feedlight.networks.MLP
        init_args:
          hidden: [64, 64]
      lr: 0.002
model:
  class_path: feedlight.modules.VREx
  init_args:
    penalty_weight: 15
    lr: 0.004
    weight_decay: 0.5
trainer:
  max_epochs: 5
  log_every_n_steps: 25
