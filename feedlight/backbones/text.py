"""Embed text with a frozen pretrained encoder."""

import zlib
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import batched
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from feedlight.backbones.loading import LOCAL_PREFIX
from feedlight.backbones.transformers_loading import load_pretrained
from feedlight.errors import require
from feedlight.preprocessing.standalone.columns import Column, normalize_value
from feedlight.utilities import distributed
from feedlight.utilities.checksums import compute_checksum
from feedlight.utilities.precision import select_device
from feedlight.utilities.progress import create_progress_bar

MAX_TOKEN_COUNT = 128  # Longer texts are truncated, which bounds the time per text.
TOKENIZER_CHUNK_SIZE = 4096
# Larger batches do not fit in the CPU cache.
BATCH_TOKEN_COUNTS = {"cpu": 1024, "cuda": 32_768}


def resolve_text_backbone(name: str) -> str:
    """Return a directory as an absolute path, and a Hugging Face name unchanged.

    Args:
        name: A Hugging Face name, or a directory with an optional `local-dir:` prefix.
    """
    path = Path(name.removeprefix(LOCAL_PREFIX)).expanduser()
    return str(path.absolute()) if name.startswith(LOCAL_PREFIX) or path.is_dir() else name


class TextBackbone:
    """A frozen text encoder. An embedding is the mean of its last hidden states.

    Only safetensors weights are loaded, and no code from the model's repository runs.

    Args:
        name: The Hugging Face name or the directory of a transformers model.

    Attributes:
        feature_count: The size `F` of an embedding.
        max_token_count: The number of tokens after which a text is truncated.

    Raises:
        FeedlightError: If transformers cannot be imported, or the model cannot be loaded.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        model_kind = "a text encoder with a tokenizer and safetensors weights"
        load_pretrained(self._load_model, f"the text backbone {name!r}", model_kind)

    def _load_model(self, local_files_only: bool) -> None:
        from transformers import AutoModel, AutoTokenizer

        options = {"local_files_only": local_files_only, "trust_remote_code": False}
        # With `use_kernels`, transformers would download compiled kernels.
        model, loading_info = AutoModel.from_pretrained(
            self.name,
            dtype=torch.float32,
            use_safetensors=True,
            use_kernels=False,
            output_loading_info=True,
            **options,
        )
        self._module = (model.get_encoder() if model.config.is_encoder_decoder else model).eval()
        # Missing weights are initialized randomly. Mean pooling does not use the pooler's.
        if missing := [key for key in loading_info["missing_keys"] if not _is_pooler(key)]:
            raise ValueError(f"{len(missing)} weights are missing, such as {min(missing)}.")
        self._tokenizer = AutoTokenizer.from_pretrained(self.name, **options)
        # Without tokenizer files, transformers creates a tokenizer that has only special tokens.
        if len(self._tokenizer) <= len(self._tokenizer.all_special_tokens):
            raise ValueError("The tokenizer has no vocabulary.")
        # RoBERTa reserves two position embeddings.
        position_count = getattr(model.config, "max_position_embeddings", 0) - 2
        limits = (MAX_TOKEN_COUNT, self._tokenizer.model_max_length, position_count)
        self.max_token_count: int = min(limit for limit in limits if limit > 0)
        token_ids = self._tokenize(["text"])
        self.feature_count: int = self._embed_batch(token_ids, torch.device("cpu")).shape[1]

    @cached_property
    def checksum(self) -> int:
        """A checksum of the weights, the vocabulary and `max_token_count`."""
        state = sorted(self._module.state_dict().items())
        weights = (tensor.flatten() for key, tensor in state if not _is_pooler(key))
        settings = repr((self.max_token_count, sorted(self._tokenizer.get_vocab().items())))
        return compute_checksum(*weights, value=zlib.crc32(settings.encode()))

    def embed_column(self, column: Column, show_progress: bool = False) -> Tensor:
        """Embed each distinct value of a column once, on a GPU if there is one.

        Args:
            column: `N` raw values. All spellings of a missing value get the same embedding.
            show_progress: Whether to show a progress bar on standard output.

        Returns:
            `float32` embeddings of shape `(N, F)`, on the CPU.
        """
        codes, unique = column.unique
        # A tokenizer without special tokens would return no token for an empty string.
        texts = [text if normalize_value(text) else " " for text in unique.to_pylist()]
        embeddings, device = torch.empty(len(texts), self.feature_count), select_device()
        is_hidden = not show_progress or distributed.get_rank() > 0
        counter = "{bar:20}| {n}/{total} texts"
        self._module.to(device)
        with create_progress_bar("embedding", counter, total=len(texts), disable=is_hidden) as bar:
            for indices, token_ids in self._iterate_batches(texts, BATCH_TOKEN_COUNTS[device.type]):
                embeddings[indices] = self._embed_batch(token_ids, device)
                bar.update(len(indices))
        self._module.cpu()
        require(embeddings.isfinite().all(), f"Expected finite embeddings from {self.name!r}.")
        return embeddings[torch.tensor(codes, dtype=torch.long)]

    def _tokenize(self, texts: Sequence[str]) -> list[list[int]]:
        return self._tokenizer(texts, truncation=True, max_length=self.max_token_count)["input_ids"]

    def _iterate_batches(
        self, texts: Sequence[str], batch_token_count: int
    ) -> Iterator[tuple[list[int], list[list[int]]]]:
        """Yield the indices and token IDs of texts of similar length, to minimize padding."""
        for chunk in batched(range(len(texts)), TOKENIZER_CHUNK_SIZE):
            token_ids = dict(zip(chunk, self._tokenize([texts[i] for i in chunk]), strict=True))
            order = sorted(chunk, key=lambda index: -len(token_ids[index]))
            while order:
                batch_size = batch_token_count // max(1, len(token_ids[order[0]]))
                indices, order = order[:batch_size], order[batch_size:]
                yield indices, [token_ids[index] for index in indices]

    @torch.no_grad()
    def _embed_batch(self, token_ids: list[list[int]], device: torch.device) -> Tensor:
        # Padded here, because some tokenizers have no padding token.
        rows = [torch.tensor(ids, dtype=torch.long) for ids in token_ids]
        padded = pad_sequence(rows, batch_first=True, padding_value=-1).to(device)
        mask = (padded >= 0).long()
        states = self._module(input_ids=padded * mask, attention_mask=mask).last_hidden_state
        return ((states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True).clamp(min=1)).cpu()


def _is_pooler(key: str) -> bool:
    return key.startswith("pooler.")
