auto_precision: false
baseline: false
ckpt_path: null
data:
  class_path: feedlight.datamodules.ColoredDigits
  init_args:
    batch_size: 128
    evaluation_batch_size: null
    label_noise: 0.1
    minority_share: 1.0
    num_classes: 2
    num_workers: 0
    seed: null
    test_conflict: 0.9
    tint: 1.0
    train_conflict:
    - 0.1
    - 0.05
discovery:
  callbacks: []
  max_epochs: 30
  partitioner:
    class_path: feedlight.callbacks.FeedPartitionCallback
    init_args:
      balance_classes: true
      batch_size: null
      rule: correct
      tolerance: 0.001
      warmup_epochs: 2
  reference:
    class_path: feedlight.modules.Reference
    init_args:
      augmentation: null
      lr: 0.02
      network:
        class_path: feedlight.networks.MLP
        init_args:
          hidden: []
      q: 0.7
      schedule: constant
      weight_decay: 0.0
environments: discover
lr_scheduler: null
model:
  class_path: feedlight.modules.GroupDRO
  init_args:
    augmentation: null
    lr: 0.02
    network:
      class_path: feedlight.networks.MLP
      init_args:
        hidden:
        - 4
    schedule: cosine
    step_size: 0.01
    weight_decay: 0.1
optimizer: null
partition: null
seed_everything: 0
selection: worst_cell
trainer:
  accelerator: cpu
  accumulate_grad_batches: 1
  barebones: false
  benchmark: null
  callbacks: null
  check_val_every_n_epoch: 1
  default_root_dir: runs
  detect_anomaly: false
  deterministic: null
  devices: auto
  enable_autolog_hparams: true
  enable_checkpointing: null
  enable_model_summary: false
  enable_progress_bar: null
  fast_dev_run: false
  gradient_clip_algorithm: null
  gradient_clip_val: null
  inference_mode: true
  limit_predict_batches: null
  limit_test_batches: null
  limit_train_batches: null
  limit_val_batches: null
  log_every_n_steps: 10
  logger: false
  max_epochs: 5
  max_steps: -1
  max_time: null
  min_epochs: null
  min_steps: null
  model_registry: null
  num_nodes: 1
  num_sanity_val_steps: 0
  overfit_batches: 0.0
  plugins: null
  precision: null
  profiler: null
  reload_dataloaders_every_n_epochs: 0
  strategy: auto
  sync_batchnorm: false
  use_distributed_sampler: true
  val_check_interval: null
