"""A bag-of-words text classifier."""

from collections.abc import Sequence
from typing import Literal

import torch.nn.functional as F
from torch import Tensor, nn

from feedlight.errors import require, validate_range
from feedlight.networks.base import LazyNetwork
from feedlight.networks.mlp import MLP
from feedlight.networks.pruning import compute_masked_weight

VOCABULARY_SIZE = 16_384


class BagOfWords(LazyNetwork):
    """Pooled token embeddings, followed by an MLP.

    Inputs are token IDs of shape `(N, L)`, where 0 is padding.

    Args:
        dimensions: The size of each embedding.
        hidden: The width of each hidden layer.
        pooling: How a sample's embeddings are reduced. With `"sum"`, a token's contribution does
            not depend on the length of the text.
        vocabulary_size: The exclusive upper bound of token IDs.
    """

    def __init__(
        self,
        dimensions: int = 16,
        hidden: Sequence[int] = (),
        pooling: Literal["sum", "mean"] = "sum",
        vocabulary_size: int = VOCABULARY_SIZE,
    ) -> None:
        super().__init__()
        validate_range("dimensions", dimensions, gt=0)
        validate_range("vocabulary_size", vocabulary_size, gt=0)
        self.dimensions = dimensions
        self.pooling = pooling
        self.vocabulary_size = vocabulary_size
        self._create_head = MLP(hidden).create_layers

    def create_layers(self, input_shape: Sequence[int], num_classes: int) -> list[nn.Module]:
        message = f"Expected `input_shape` [tokens] for BagOfWords, got {list(input_shape)}."
        require(len(input_shape) == 1, message)
        embedding = nn.Embedding(self.vocabulary_size, self.dimensions, padding_idx=0)
        # Rare tokens keep their initial embeddings, which would add noise if they were large.
        embedding.weight.data.mul_(0.01)
        head = self._create_head([self.dimensions], num_classes)
        # A random bias would dominate these small embeddings and determine the first predictions.
        nn.init.zeros_(head[-1].get_parameter("bias"))
        return [embedding, *head]

    def forward(self, inputs: Tensor) -> Tensor:
        # Most of a batch is padding, and dropping it is several times faster than masking it.
        is_token = inputs != 0
        lengths = is_token.sum(1)
        offsets = (lengths.cumsum(0) - lengths).to(inputs.dtype)
        embedding, *head = self.layers
        weight = compute_masked_weight(embedding)
        outputs = F.embedding_bag(inputs[is_token], weight, offsets, mode=self.pooling)
        for layer in head:
            outputs = layer(outputs)
        return outputs
