# The published setup on the two given environments: full batches, and the final model is tested.
auto_precision: true
environments: given
selection: last
data:
  class_path: feedlight.datamodules.ColoredMNIST
  init_args:
    batch_size: 50000
    evaluation_batch_size: 2048
model:
  class_path: feedlight.modules.IRM
  init_args:
    penalty_weight: 10000
    penalty_warmup_steps: 100
    after_warmup: rescale
    balance_cells: false
    l2: 0.001
    lr: 0.001
    weight_decay: 0
    schedule: constant
trainer:
  max_epochs: 500
  check_val_every_n_epoch: 50
