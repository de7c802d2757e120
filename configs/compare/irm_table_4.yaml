# Choe, Ham and Park 2020, Table 4, with word embeddings trained from scratch instead of GloVe.
title: IRM study, Table 4, PunctuatedSST-2
seeds: [101, 102, 103]
base: {config: ../punctuated_sst2/best.yaml}
methods:
  ERM: &erm {model: ERM, environments: none, selection: accuracy}
  IRMv1:
    environments: given
    selection: last
    data.batch_size: 16000
    model: IRM
    model.penalty_weight: 1000
    model.penalty_warmup_steps: 20
    model.balance_cells: false
    model.lr: 0.004
    trainer.max_epochs: 50
  Oracle: {<<: *erm, data.marks: false}
  FEED + logit adjustment: {}
metrics: {e1: test_e1.accuracy, e2: test_e2.accuracy, Reversed: test.accuracy}
published:
  ERM: [71.2, 81.8, 30.4]
  IRMv1: [57.7, 62.1, 61.4]
  Oracle: [58.7, 65.8, 61.5]
