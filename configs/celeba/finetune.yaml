# FEED on frozen ResNet-50 features, then fine-tuning a ResNet-18. The sizes suit 64 x 64 images.
auto_precision: true
data:
  class_path: feedlight.datamodules.CelebA
  init_args:
    image_size: 112
model:
  class_path: feedlight.modules.LogitAdjustment
  init_args:
    network:
      class_path: feedlight.backbones.Pretrained
      init_args:
        name: resnet18.tv_in1k
        image_size: 64
    lr: 0.0002
trainer:
  max_epochs: 1
  val_check_interval: 0.125 # The decision threshold varies, so selection needs many candidates.
