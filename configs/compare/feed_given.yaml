# Zare and Nguyen 2024, the IRM and V-REx rows of Tables 1, 3 and 4. ColoredMNIST uses the published
# setup. The other two datasets use the cheaper one in extended_cmnist/given_irm.yaml.
title: FEED, Tables 1, 3 and 4, with given environments
seeds: [101, 102, 103]
methods:
  CMNIST, IRM: {config: ../colored_mnist/given_irm.yaml}
  CMNIST, V-REx: {config: ../colored_mnist/given_vrex.yaml}
  Inverse, IRM: &irm {config: ../extended_cmnist/given_irm.yaml, data: InverseColoredMNIST}
  Inverse, V-REx: &vrex {<<: *irm, model: VREx, model.penalty_weight: 2000}
  Square, IRM: {<<: *irm, data: SquareMNIST}
  Square, V-REx: {<<: *vrex, data: SquareMNIST}
published:
  CMNIST, IRM: [66.9, 58.1]
  CMNIST, V-REx: [68.7, 63.8]
  Inverse, IRM: [78.3, 75.3]
  Inverse, V-REx: [83.5, 81.7]
  Square, IRM: [41.6, 5.8]
  Square, V-REx: [54.7, 12.2]
