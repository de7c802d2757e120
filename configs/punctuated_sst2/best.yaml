# FEED, then logit adjustment, with word embeddings trained from scratch.
data:
  class_path: feedlight.datamodules.PunctuatedSST2
discovery:
  reference:
    init_args:
      network:
        class_path: feedlight.networks.BagOfWords
      optimizer: sgd
      lr: 0.2
model:
  class_path: feedlight.modules.LogitAdjustment
  init_args:
    network:
      class_path: feedlight.networks.BagOfWords
    lr: 0.001
trainer:
  max_epochs: 4
