# FEED, then logit adjustment with a small convolutional network on the full-size digits.
auto_precision: true
data:
  class_path: feedlight.datamodules.SquareMNIST
  init_args:
    resolution: 28
    batch_size: 256
model:
  class_path: feedlight.modules.LogitAdjustment
  init_args:
    network:
      class_path: feedlight.networks.ConvNet
    augmentation:
      class_path: feedlight.augmentation.RandomShift
      init_args:
        pixels: 2
trainer:
  max_epochs: 16
