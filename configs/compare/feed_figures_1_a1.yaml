# Zare and Nguyen 2024, Figures 1 and A1: ERM's training loss on aligned and conflicting samples.
title: FEED, Figures 1 and A1
seeds: [101, 102, 103]
base:
  auto_precision: true
  environments: none
  selection: last
  data: ColoredMNIST
  data.batch_size: 2048
  model: ERM
  trainer.max_epochs: 20
methods:
  Digit as the label: {}
  Colour as the label: {data.predict_shortcut: true}
curves: [training/shortcut/loss_aligned, training/shortcut/loss_conflicting]
