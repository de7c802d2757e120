"""Support for fine-tuning and pruning callbacks."""

import pytest
import torch
from lightning.pytorch.callbacks import BackboneFinetuning
from torch.nn.utils import prune

from feedlight.modules import ERM
from feedlight.modules.schedule import schedule_added_groups
from feedlight.networks import MLP, BagOfWords
from tests.support.helpers import SyntheticDataModule, create_trainer


@pytest.mark.parametrize("unfreeze_epoch", [1, 2])
def test_backbone_finetuning_trains_lazy_backbone_only_after_unfreezing(unfreeze_epoch):
    model = ERM(MLP([8]))
    model.network.build([4], 2)
    initial_weights = [parameter.clone() for parameter in model.parameters()]
    trainer = create_trainer(max_epochs=2, callbacks=[BackboneFinetuning(unfreeze_epoch)])
    trainer.fit(model, SyntheticDataModule(batch_size=100))
    is_unchanged = list(map(torch.equal, initial_weights, model.parameters()))
    assert is_unchanged == [unfreeze_epoch == 2] * 2 + [False] * 2


def test_added_parameter_group_follows_schedule():
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=1)
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 0.5**step)
    optimizer.add_param_group({"params": [torch.zeros(1)], "lr": 0.1})
    optimizer.step()
    with schedule_added_groups(optimizer):
        scheduler.step()
    assert [group["lr"] for group in optimizer.param_groups] == [0.5, 0.05]


def test_bag_of_words_applies_pruning_mask():
    network = BagOfWords(vocabulary_size=5)
    network.build([3], 2)
    prune.l1_unstructured(network.layers[0], "weight", amount=1.0)
    assert not network(torch.tensor([[1, 2, 0]])).any()
