# Ten classes. FEED, then logit adjustment with a small convolutional network.
auto_precision: true
data:
  class_path: feedlight.datamodules.ExtendedColoredMNIST
  init_args:
    num_classes: 10
    batch_size: 256
model:
  class_path: feedlight.modules.LogitAdjustment
  init_args:
    network:
      class_path: feedlight.networks.ConvNet
      init_args:
        channels: [32, 64]
    augmentation:
      class_path: feedlight.augmentation.RandomShift
      init_args:
        pixels: 1
trainer:
  max_epochs: 12
