# FEED and a head on frozen ResNet-50 features, then one epoch of fine-tuning the last stage.
auto_precision: true
data:
  class_path: feedlight.datamodules.Waterbirds
  init_args:
    batch_size: 32
    evaluation_batch_size: 8 # Larger batches are slower on a CPU.
model:
  class_path: feedlight.modules.LogitAdjustment
  init_args:
    network:
      class_path: feedlight.backbones.Pretrained
      init_args:
        train_from: layer4
        batch_statistics: false
    lr: 0.00001
    last_layer_lr: 0.0001
trainer:
  max_epochs: 1
