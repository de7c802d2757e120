# Zare and Nguyen 2024, section 4.2: the grid search over q. The paper selected 0.7.
title: FEED, the search over q
seeds: [101, 102, 103]
search:
  seeds: [0]
  grid: {discovery.reference.q: [0.1, 0.3, 0.5, 0.7, 0.9]}
methods:
  FEED + V-REx: {config: ../colored_mnist/feed_vrex.yaml}
