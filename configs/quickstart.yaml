# scikit-learn's digits, colored so that color predicts the label in the training split but not in
# the test split. Requires no download.
baseline: true
data:
  class_path: feedlight.datamodules.ColoredDigits
  init_args:
    batch_size: 128
    tint: 0.6
model:
  class_path: feedlight.modules.LogitAdjustment
  init_args:
    network:
      class_path: feedlight.networks.MLP
      init_args:
        hidden: [128, 128]
    # Without regularization, the network memorizes the roughly 160 conflicting samples.
    lr: 0.01
    weight_decay: 3
    augmentation:
      class_path: torchvision.transforms.v2.GaussianNoise
      init_args:
        sigma: 0.25
        clip: false
trainer:
  devices: 1
  max_epochs: 48
  check_val_every_n_epoch: 8
