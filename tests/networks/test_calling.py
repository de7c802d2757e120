"""Dict inputs reach a network in the form that its `forward` declares."""

import pytest
import torch
from torch import nn

from feedlight.errors import FeedlightError
from feedlight.networks.calling import call_network

BATCH = {"image": torch.ones(2, 3), "label": torch.zeros(2), "path": ["a", "b"]}


def create_network(forward):
    return type("Network", (nn.Module,), {"forward": forward})()


@pytest.mark.parametrize(
    "forward",
    [
        pytest.param(lambda self, x: x, id="only_tensor"),
        pytest.param(lambda self, batch: batch["image"], id="complete_batch"),
        pytest.param(lambda self, image, mask=None: {"logits": image}, id="named"),
        pytest.param(lambda self, image, label: image + label[:, None], id="required_label"),
        pytest.param(lambda self, **inputs: inputs.get("label", inputs["image"]), id="keywords"),
    ],
)
def test_call_network_matches_signature(forward):
    assert call_network(create_network(forward), BATCH).equal(BATCH["image"])


def test_call_network_rejects_output_without_logits():
    with pytest.raises(FeedlightError, match="got tuple"):
        call_network(create_network(lambda self, x: (x, x)), BATCH)
