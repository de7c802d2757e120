# FEED on frozen ResNet-50, then logit adjustment on frozen DINOv2. DINOv2 features separate the
# birds so well that they make a poor reference model.
selection: last
data:
  class_path: feedlight.datamodules.Waterbirds
  init_args:
    backbone: vit_small_patch14_reg4_dinov2.lvd142m
    reference_backbone: resnet50.tv_in1k
    image_size: 224
    batch_size: 512
model:
  class_path: feedlight.modules.LogitAdjustment
  init_args:
    network: feedlight.networks.LinearProbe
    lr: 0.001
