# The last four metrics are Table 2 of Zare and Nguyen 2024: the fraction of each group in e1.
title: The Waterbirds configs on frozen features
seeds: [111, 112, 113]
methods:
  feed: {config: ../waterbirds/feed.yaml}
  feed, ERM: {config: ../waterbirds/feed.yaml, model: ERM, environments: none}
  feed, true groups: {config: ../waterbirds/feed.yaml, environments: true_groups}
  feed, validation cut from training: {config: ../waterbirds/feed.yaml, data.validation_share: 0.2}
  no config: {data: Waterbirds, model: LogitAdjustment}
  feed_vrex: {config: ../waterbirds/feed_vrex.yaml}
  feed_vrex, true groups: {config: ../waterbirds/feed_vrex.yaml, environments: true_groups}
  feed_groupdro: {config: ../waterbirds/feed_groupdro.yaml}
  feed_groupdro, true groups: {config: ../waterbirds/feed_groupdro.yaml, environments: true_groups}
  feed_irm: {config: ../waterbirds/feed_irm.yaml}
  feed_irm, true groups: {config: ../waterbirds/feed_irm.yaml, environments: true_groups}
  best: {config: ../waterbirds/best.yaml}
  best, ERM: {config: ../waterbirds/best.yaml, model: ERM, environments: none}
  best, true groups: {config: ../waterbirds/best.yaml, environments: true_groups}
metrics:
  Worst group: test.worst_group_accuracy
  Average: test.accuracy
  Weighted: test.weighted_accuracy
  Landbirds on land: partition.groups.0.share_of_group.0
  Landbirds on water: partition.groups.1.share_of_group.0
  Waterbirds on land: partition.groups.2.share_of_group.0
  Waterbirds on water: partition.groups.3.share_of_group.0
published:
  feed: [88.6, null, 93.3, 93.8, 16.9, 10.7, 81.5]
