# FEED, then GroupDRO on (environment, class), with the papers' MLP.
auto_precision: true
data:
  class_path: feedlight.datamodules.ColoredMNIST
model:
  class_path: feedlight.modules.GroupDRO
  init_args:
    step_size: 0.1
    weight_decay: 0.5
    augmentation:
      class_path: feedlight.augmentation.RandomShift
      init_args:
        pixels: 1
trainer:
  max_epochs: 30
