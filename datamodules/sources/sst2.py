"""Read GLUE's SST-2 files as rows of token IDs."""

import string
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import pandas as pd
import torch
from torch import Tensor

from feedlight.datamodules.sources.directories import get_data_directory
from feedlight.errors import require
from feedlight.networks.bag_of_words import VOCABULARY_SIZE
from feedlight.readers.csv_columns import CSVColumnReader
from feedlight.readers.csv_files import find_header

COLUMNS = ("sentence", "label")
MAX_WORDS = 256


class SST2Files:
    """The tokenized `train.tsv` and `dev.tsv` of SST-2.

    Token IDs start at 1, in order of frequency in `train.tsv`. ID 0 is padding, and words outside
    the vocabulary are skipped.

    Args:
        root: The directory that contains `SST-2`. Defaults to `$FEEDLIGHT_DATA`.
        reserved_tokens: Tokens that get the first IDs, whatever their frequency.
        drop_last_punctuation: Remove a sentence's last token if it consists of punctuation.
    """

    def __init__(
        self, root: str | None, reserved_tokens: Sequence[str], drop_last_punctuation: bool
    ) -> None:
        self.directory = get_data_directory(root) / "SST-2"
        self.reserved_tokens = reserved_tokens
        self.drop_last_punctuation = drop_last_punctuation

    @cached_property
    def sentences(self) -> dict[str, list[tuple[list[str], int]]]:
        """The words and the label of every sentence, for `"train"` and `"dev"`."""
        return {name: self._read_sentences(name) for name in ("train", "dev")}

    @cached_property
    def vocabulary(self) -> dict[str, int]:
        """The token ID of every known word."""
        counts = Counter(word for words, _ in self.sentences["train"] for word in words)
        words = dict.fromkeys([*self.reserved_tokens, *(word for word, _ in counts.most_common())])
        return dict(zip(words, range(1, VOCABULARY_SIZE), strict=False))

    @cached_property
    def encoded(self) -> dict[str, tuple[Tensor, Tensor]]:
        """The token IDs `(N, max_length)` and labels `(N,)`, for `"train"` and `"dev"`."""
        max_length = max(len(words) for split in self.sentences.values() for words, _ in split)
        word_ids, encoded = self.vocabulary, {}
        for name, split in self.sentences.items():
            rows = [[word_ids[word] for word in words if word in word_ids] for words, _ in split]
            is_token = torch.arange(max_length) < torch.tensor([len(row) for row in rows])[:, None]
            tokens = torch.zeros(is_token.shape, dtype=torch.int32)
            tokens[is_token] = torch.tensor([id for row in rows for id in row], dtype=torch.int32)
            encoded[name] = tokens, torch.tensor([label for _, label in split])
        return encoded

    def _read_sentences(self, name: str) -> list[tuple[list[str], int]]:
        path = self.directory / f"{name}.tsv"
        require(
            path.is_file(),
            f"{path} is missing. Put train.tsv and dev.tsv of GLUE's SST-2 in {self.directory}, "
            "or set FEEDLIGHT_DATA to a directory that contains SST-2.",
        )
        reader = CSVColumnReader(find_header(path, [COLUMNS]), COLUMNS, as_text=True)
        require(len(reader.table), f"{path} contains no sentences.")
        labels = reader.parse_integers("label", (0, 1))
        texts = reader.get_text("sentence").tolist()
        sentences = [text.lower().replace("\u2019", "'").split() for text in texts]
        lengths = pd.Series(map(len, sentences), labels.index)
        prefix = f"expected 1 to {MAX_WORDS} words in `sentence`, got"
        reader.reject_rows(~lengths.between(1, MAX_WORDS), lambda row: f"{prefix} {lengths[row]}.")
        for words in sentences:
            if self.drop_last_punctuation and not words[-1].strip(string.punctuation):
                words.pop()
        return list(zip(sentences, labels, strict=True))
