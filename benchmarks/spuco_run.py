"""Run one SpuCo method for peer.py. Usage: spuco_run.py eiil|jtt DATA.pt SEED"""

import json
import sys
import time

import torch
from spuco.datasets import GroupLabeledDatasetWrapper
from spuco.group_inference import EIIL, JTTInference
from spuco.robust_train import CustomSampleERM, GroupDRO
from spuco.utils import Trainer, set_seed
from torch import nn
from torch.utils.data import TensorDataset


def create_model_and_optimizer() -> tuple[nn.Module, torch.optim.Optimizer]:
    hidden_layers = [nn.Linear(392, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU()]
    model = nn.Sequential(nn.Flatten(), *hidden_layers, nn.Linear(256, 2))
    return model, torch.optim.AdamW(model.parameters(), 1e-3, weight_decay=0.1)


def main(method: str, data_path: str, seed: str) -> None:
    start = time.perf_counter()
    set_seed(int(seed))
    (inputs, labels, _), (test_inputs, test_labels, test_colors) = torch.load(data_path)
    train = TensorDataset(inputs / 255, labels)
    reference, optimizer = create_model_and_optimizer()
    Trainer(train, reference, 4096, optimizer).train(5)
    with torch.no_grad():
        logits = reference(train.tensors[0])

    model, optimizer = create_model_and_optimizer()
    if method == "eiil":
        # 1/50 of the published number of steps suffices here, and favors SpuCo's timing.
        groups = EIIL(logits, labels.tolist(), num_steps=200, lr=0.1).infer_groups()
        GroupDRO(model, GroupLabeledDatasetWrapper(train, groups), 512, optimizer, 5).train()
    else:
        groups = JTTInference(logits.argmax(1).tolist(), labels.tolist()).infer_groups()
        # Three epochs with upsampled errors have as many steps as five epochs in feedlight.
        indices = groups[0, 0] + 6 * groups[0, 1]
        CustomSampleERM(model, train, 512, optimizer, 3, indices).train()

    with torch.no_grad():
        is_correct = (model(test_inputs / 255).argmax(1) == test_labels).double()
    test_groups = 2 * test_labels + test_colors
    worst_accuracy = min(is_correct[test_groups == group].mean() for group in range(4))
    metrics = {"accuracy": float(is_correct.mean()), "worst_group_accuracy": float(worst_accuracy)}
    print(json.dumps(metrics | {"seconds_after_imports": time.perf_counter() - start}))


if __name__ == "__main__":
    main(*sys.argv[1:])
