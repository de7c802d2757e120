# The baseline: no environments, and model selection by average validation accuracy.
auto_precision: true
environments: none
selection: accuracy
data:
  class_path: feedlight.datamodules.ColoredMNIST
model:
  class_path: feedlight.modules.ERM
  init_args:
    augmentation:
      class_path: feedlight.augmentation.RandomShift
trainer:
  max_epochs: 30
