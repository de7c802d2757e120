# IRMv1 on the given environments, at a tenth of the published setup's cost: 400 steps, each on a
# quarter of the data, and half the hidden width. The penalty is noisier on smaller batches, so its
# weight is lower.
auto_precision: true
environments: given
selection: last
data:
  class_path: feedlight.datamodules.ExtendedColoredMNIST
  init_args:
    batch_size: 12500
    evaluation_batch_size: 2048
model:
  class_path: feedlight.modules.IRM
  init_args:
    network:
      class_path: feedlight.networks.MLP
      init_args:
        hidden: [128, 128]
    penalty_weight: 1000
    penalty_warmup_steps: 100
    balance_cells: false
    l2: 0.0003
    lr: 0.002
    weight_decay: 0
trainer:
  max_epochs: 100
  check_val_every_n_epoch: 20
