# FEED on frozen ResNet-50, then logit adjustment on frozen ConvNeXt. Its ImageNet-22k features
# separate the birds so well that they make a poor reference model.
selection: last
data:
  class_path: feedlight.datamodules.Waterbirds
  init_args:
    backbone: convnext_tiny.fb_in22k
    image_size: 224
    reference_backbone: resnet50.tv_in1k
    validation_share: 0.1 # Neither backbone has to embed the published validation split.
    batch_size: 512
model:
  class_path: feedlight.modules.LogitAdjustment
  init_args:
    network: feedlight.networks.LinearProbe
    lr: 0.001
