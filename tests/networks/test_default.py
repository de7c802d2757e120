"""The default network and the default reference, which adapt to the training data."""

import pytest
import torch

from feedlight.callbacks import FeedPartitionCallback
from feedlight.data import Split
from feedlight.modules import ERM, LogitAdjustment, Reference
from feedlight.networks import MLP
from feedlight.networks.default import DefaultNetwork
from tests.support.helpers import SyntheticDataModule, create_trainer


class TransformedDataModule(SyntheticDataModule):
    def __init__(self, transform):
        super().__init__(batch_size=100, seed=0)
        self.transform = transform

    def build(self, split):
        base = super().build(split)
        return Split(self.transform(base.inputs), base.labels, base.attributes)


def fit_both_stages(transform):
    data, model = TransformedDataModule(transform), LogitAdjustment()
    feed = FeedPartitionCallback()
    create_trainer(max_epochs=30, limit_val_batches=0, callbacks=[feed]).fit(Reference(), data)
    create_trainer(max_epochs=3, limit_val_batches=0).fit(model, data)
    return feed.partition.environments, model(data.splits["test"].inputs), data.splits["train"]


@pytest.mark.parametrize(("scale", "offset"), [(1000, 0), (0.001, 0), (1, 100)])
def test_defaults_are_invariant_to_scale_and_offset(scale, offset):
    _, expected_logits, train = fit_both_stages(lambda inputs: inputs)
    environments, logits, _ = fit_both_stages(lambda inputs: inputs * scale + offset)
    assert environments.bool().equal(train.attributes != train.labels)
    torch.testing.assert_close(logits, expected_logits, atol=0.1, rtol=0)


@pytest.mark.parametrize(
    ("inputs", "kind", "is_weak", "expected"),
    [
        (torch.rand(40, 8), "raw", False, "standardized_mlp"),
        (torch.rand(40, 8), "standardized", False, "mlp"),
        (torch.rand(40, 8), "standardized", True, "linear"),
        (torch.rand(40, 8), "pretrained", False, "linear"),
        (torch.rand(40, 300), "raw", False, "linear"),
        (torch.randint(100, (40, 8)), "raw", False, "bag_of_words"),
    ],
)
def test_adapt_selects_architecture(inputs, kind, is_weak, expected):
    network = DefaultNetwork()
    network.adapt(inputs, torch.arange(40) % 2, 40, kind, is_weak)
    network.build(inputs.shape[1:], 2)
    assert network.architecture == expected
    assert network(inputs).shape == (40, 2)


def test_reference_weighs_columns_equally_whatever_their_feature_count():
    network, columns = DefaultNetwork(), [[0], list(range(1, 11))]
    inputs = torch.randn(200, 11)
    network.adapt(inputs, torch.arange(200) % 2, 200, "standardized", True, columns)
    network.build([11], 2)
    variances = network.layers[0](inputs).var(0)
    assert [float(variances[indices].sum()) for indices in columns] == pytest.approx([0.5, 0.5])


def test_checkpoint_before_format_version_3_has_mlp():
    data, model = SyntheticDataModule(), ERM(MLP())
    trainer = create_trainer(max_steps=1)
    trainer.fit(model, data)
    trainer.save_checkpoint("model.ckpt")
    checkpoint = torch.load("model.ckpt")
    checkpoint["feedlight"] |= {"format_version": 2, "model": {}}
    torch.save(checkpoint, "model.ckpt")
    resumed = ERM()
    create_trainer(max_steps=1).fit(resumed, data, ckpt_path="model.ckpt")
    torch.testing.assert_close(resumed.state_dict(), model.state_dict())


def test_linear_parameters_apply_to_unscaled_inputs():
    network, inputs = DefaultNetwork(), 5 + torch.randn(40, 8) * torch.logspace(-1, 3, 8)
    network.adapt(inputs, torch.arange(40) % 3, 40, "raw", True)
    network.build([8], 3)
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter)
    logits = torch.nn.functional.linear(inputs, **network.compute_linear_parameters())
    torch.testing.assert_close(logits, network(inputs), atol=1e-4, rtol=0)


@pytest.mark.parametrize("option", [{"lr": 0.01}, {"optimizer": "sgd"}, {"weight_decay": 0.0}])
def test_reference_with_any_explicit_setting_is_mlp(option):
    assert type(Reference(**option).network) is MLP


@pytest.mark.parametrize("model_class", [ERM, Reference])
def test_checkpoint_restores_architecture_and_scale(model_class):
    data, model = TransformedDataModule(lambda inputs: 50 * inputs), model_class()
    trainer = create_trainer(max_epochs=1)
    trainer.validate(model, data, verbose=False)  # It must not prevent the adaptation.
    trainer.fit(model, data)
    trainer.save_checkpoint("model.ckpt")
    restored, inputs = model_class.load_from_checkpoint("model.ckpt"), data.splits["val"].inputs
    assert restored.network.architecture == model.network.architecture != "mlp"
    assert (restored.optimizer, restored.lr) == (model.optimizer, model.lr)
    assert restored(inputs).equal(model(inputs))
