# FEED, then logit adjustment, with the papers' MLP.
auto_precision: true
data:
  class_path: feedlight.datamodules.ColoredMNIST
model:
  class_path: feedlight.modules.LogitAdjustment
  init_args:
    augmentation:
      class_path: feedlight.augmentation.RandomShift
      init_args:
        pixels: 1
trainer:
  max_epochs: 30
