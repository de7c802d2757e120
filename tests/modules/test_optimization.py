"""The options `last_layer_lr` and `compile_network`."""

import pytest
import torch

from feedlight import modules
from feedlight.data.environments import assign_true_groups
from feedlight.networks import MLP
from tests.support.helpers import OBJECTIVES, SyntheticDataModule, create_trainer


def fit_model(objective, max_steps=2, **options):
    data = SyntheticDataModule(batch_size=100, seed=0)
    assign_true_groups(data)
    model = getattr(modules, objective)(network=MLP([8]), **options)
    create_trainer(max_steps=max_steps, limit_val_batches=0).fit(model, data)
    return model


def test_last_layer_lr_applies_to_last_layer_only():
    options = {"lr": 1e-4, "weight_decay": 0, "schedule": "constant", "max_steps": 1}
    plain, separate = (fit_model("ERM", last_layer_lr=lr, **options).network for lr in (None, 1e-2))
    assert separate.layers[1].weight.equal(plain.layers[1].weight)
    # Adam's first step has the size of the learning rate.
    difference = (separate.layers[-1].bias - plain.layers[-1].bias).abs()
    torch.testing.assert_close(difference, torch.full((2,), 1e-2 - 1e-4))


@pytest.mark.parametrize("objective", [*OBJECTIVES, "Twins"])
def test_compiled_network_trains_like_eager_network(objective):
    graphs = []

    def record_graph(graph, _):
        graphs.append(graph)
        return graph.forward

    torch.compiler.reset()
    with torch.compiler.set_stance(force_backend=record_graph):
        compiled = fit_model(objective, compile_network=True)
    assert graphs
    torch.testing.assert_close(compiled.state_dict(), fit_model(objective).state_dict())


@pytest.mark.gpu
def test_compiled_network_trains_on_gpu(run):
    options = ["--trainer.accelerator=cuda", "--trainer.devices=1"]
    expected = run.fit(*options).results["validation"]["accuracy"]
    results = run.fit(*options, "--model.compile_network=true").results
    assert results["validation"]["accuracy"] == pytest.approx(expected, abs=0.02)
