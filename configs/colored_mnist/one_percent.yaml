# No label noise, and the color conflicts in only 1 % of the samples. Otherwise like best.yaml.
auto_precision: true
data:
  class_path: feedlight.datamodules.ColoredMNIST
  init_args:
    label_noise: 0
    train_conflict: [0.01]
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
  max_epochs: 10
