# The FEED paper's setup, for a GPU: Algorithm 1, then V-REx, each fine-tuning a ResNet-50.
# The paper does not specify epochs, momentum, weight decay or penalty weight. These follow
# Sagawa et al. 2020 and feedlight's defaults.
auto_precision: true
selection: accuracy
data:
  class_path: feedlight.datamodules.CelebA
  init_args:
    batch_size: 64
discovery:
  max_epochs: 30
  reference:
    init_args:
      network: feedlight.backbones.Pretrained
      q: 0.5
      optimizer: sgd
      lr: 0.000001
  partitioner:
    init_args:
      rule: above_half
      warmup_epochs: 0
      balance_classes: false
      batch_size: 64
      tolerance: null
model:
  class_path: feedlight.modules.VREx
  init_args:
    network:
      class_path: feedlight.backbones.Pretrained
      init_args:
        fit_head: false
    augmentation: feedlight.augmentation.RandomCrop
optimizer:
  class_path: torch.optim.SGD
  init_args:
    lr: 0.000001
    momentum: 0.9
    weight_decay: 0.1
trainer:
  max_epochs: 50
