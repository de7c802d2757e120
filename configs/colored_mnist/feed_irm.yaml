# FEED, then IRMv1, with the papers' MLP.
auto_precision: true
data:
  class_path: feedlight.datamodules.ColoredMNIST
model:
  class_path: feedlight.modules.IRM
  init_args:
    penalty_weight: 10
    augmentation:
      class_path: feedlight.augmentation.RandomShift
      init_args:
        pixels: 1
trainer:
  max_epochs: 30
