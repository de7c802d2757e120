# The CelebA rows use the image size that suits 64 x 64 images.
title: Logit adjustment without a config, and with the bundled one
seeds: [111, 112, 113, 114, 115]
methods:
  ColoredMNIST, no config: {data: ColoredMNIST, model: LogitAdjustment}
  ColoredMNIST: {config: ../colored_mnist/feed_logit_adjustment.yaml}
  Waterbirds, no config: {data: Waterbirds, model: LogitAdjustment}
  Waterbirds: {config: ../waterbirds/feed.yaml}
  CelebA, no config: {data: CelebA, data.image_size: 112, model: LogitAdjustment}
  CelebA: {config: ../celeba/feed.yaml, data.image_size: 112}
