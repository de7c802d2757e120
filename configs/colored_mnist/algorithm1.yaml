# Discovery exactly as in Algorithm 1 of the FEED paper, then V-REx.
data:
  class_path: feedlight.datamodules.ColoredMNIST
discovery:
  max_epochs: 30 # not specified in the paper
  reference:
    init_args:
      q: 0.7
      lr: 0.001
  partitioner:
    init_args:
      rule: above_half
      warmup_epochs: 0 # the paper uses 5 for SquareMNIST
      balance_classes: false
      batch_size: 50000 # all of e1 in one step
      tolerance: null
model:
  class_path: feedlight.modules.VREx
  init_args:
    penalty_weight: 15
    lr: 0.004
    weight_decay: 0.5
trainer:
  max_epochs: 5
  log_every_n_steps: 25
