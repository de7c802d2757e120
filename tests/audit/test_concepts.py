import logging
import sys
import warnings
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
import torch
from torch.nn.functional import normalize

from feedlight.audit.concepts import ConceptNamer, naming
from feedlight.data.images import LazyImages
from feedlight.errors import FeedlightError

VOCABULARY = ["ocean", "sea", "boat", "forest", "bird", *(f"word {index}" for index in range(25))]
DIMENSION = 64
AXES = dict(zip([*VOCABULARY, "ruler", "unnamed"], torch.eye(DIMENSION), strict=False))
AXES["sea"] = normalize(AXES["ocean"] + 0.5 * AXES["sea"], dim=0)


class FakeEncoder:
    """Embeds each word as its axis, and each image as the vector that `add_images` assigned."""

    image_size = 8
    interpolation = "bicubic"
    checksum = 0

    def __init__(self):
        self.vectors = torch.empty(0, DIMENSION)
        self.embedded_rows = []
        self.embedded_texts = []

    def add_images(self, count, noise=0.1, **word_weights):
        vectors = noise * torch.randn(count, DIMENSION)
        vectors += sum(weight * AXES[word] for word, weight in word_weights.items())
        vectors[:, -1] += 3
        self.vectors = torch.cat([self.vectors, normalize(vectors)])
        return torch.arange(len(self.vectors) - count, len(self.vectors))

    def embed_images(self, rows):
        self.embedded_rows += rows.tolist()
        return self.vectors[rows]

    def embed_texts(self, texts):
        self.embedded_texts += texts
        axes = {naming.PROMPT_TEMPLATE.format(word): axis for word, axis in AXES.items()}
        return torch.stack([axes[text] for text in texts])


class FakeImages(LazyImages):
    def __getitem__(self, indices):
        assert (self.preprocessing.size, self.preprocessing.crop_share) == (8, None)
        return indices


@pytest.fixture
def encoder(monkeypatch, tmp_path):
    encoder = FakeEncoder()
    monkeypatch.setattr(naming, "_Encoder", lambda model_name: encoder)
    monkeypatch.setattr(naming, "_read_vocabulary", lambda: VOCABULARY)
    monkeypatch.setattr(naming, "get_cache_directory", lambda: tmp_path / "cache")
    return encoder


def create_namer(model_name="fake", extra_words=()):
    return ConceptNamer(FakeImages(Path(), []), model_name, extra_words)


def test_namer_ranks_words_and_skips_synonyms(encoder):
    contrast = encoder.add_images(32, ocean=1, boat=0.6), encoder.add_images(32, forest=1)
    random_state = torch.get_rng_state()
    assert create_namer().describe_difference([contrast]) == (["ocean", "boat"], ["forest"])
    assert torch.equal(torch.get_rng_state(), random_state)


def test_namer_returns_at_most_four_words(encoder):
    weights = {f"word {index}": 1.5 - index / 10 for index in range(6)}
    contrast = encoder.add_images(32, noise=0.01, **weights), encoder.add_images(32, noise=0.01)
    assert create_namer().describe_difference([contrast])[0] == list(weights)[:4]


def test_namer_ignores_differences_between_classes(encoder):
    contrasts = [
        (encoder.add_images(32, bird=1, boat=1), encoder.add_images(4, bird=1)),
        (encoder.add_images(4, boat=1), encoder.add_images(32)),
    ]
    assert create_namer().describe_difference(contrasts) == (["boat"], [])


@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize("count", [1, 5, 32])
def test_namer_returns_no_words_for_noise(encoder, count, noise):
    contrast = encoder.add_images(count, noise), encoder.add_images(32, noise)
    assert create_namer().describe_difference([contrast]) == ([], [])


def test_namer_returns_no_words_for_too_few_images(encoder):
    contrast = encoder.add_images(2, ocean=1), encoder.add_images(2, forest=1)
    assert create_namer().describe_difference([contrast]) == ([], [])


def test_namer_returns_no_words_for_a_difference_outside_the_vocabulary(encoder):
    contrast = encoder.add_images(32, 0.01, unnamed=2, boat=0.2), encoder.add_images(32, 0.01)
    assert create_namer().describe_difference([contrast]) == ([], [])


def test_namer_ignores_contrasts_with_an_empty_side(encoder):
    rows = encoder.add_images(8, ocean=1)
    assert create_namer().describe_difference([(rows, rows[:0]), (rows[:0], rows)]) == ([], [])
    assert not encoder.embedded_rows
    assert not encoder.embedded_texts


def test_namer_uses_extra_words(encoder):
    contrast = encoder.add_images(32, ruler=1, boat=0.5), encoder.add_images(32)
    namer = create_namer(extra_words=[" ruler ", "", "boat"])
    assert namer.describe_difference([contrast]) == (["ruler", "boat"], [])


@pytest.mark.parametrize(("class_count", "expected_count"), [(1, 64), (4, 128), (100, 128)])
def test_namer_limits_and_reuses_image_embeddings(encoder, class_count, expected_count):
    contrasts = [
        (encoder.add_images(40, boat=1), encoder.add_images(40)) for _ in range(class_count)
    ]
    namer = create_namer()
    for _ in range(2):
        assert namer.describe_difference(contrasts) == (["boat"], [])
        assert len(encoder.embedded_rows) == expected_count
    assert all(row % 40 < 32 for row in encoder.embedded_rows)


def test_namer_caches_vocabulary_embeddings(encoder, tmp_path):
    contrast = encoder.add_images(16, boat=1), encoder.add_images(16)

    def count_embedded_texts(**options):
        encoder.embedded_texts.clear()
        assert create_namer(**options).describe_difference([contrast]) == (["boat"], [])
        return len(encoder.embedded_texts)

    assert count_embedded_texts() == len(VOCABULARY)
    assert count_embedded_texts() == 0
    assert count_embedded_texts(extra_words=["ruler"]) == 1
    (path,) = (tmp_path / "cache/concepts").iterdir()
    path.write_bytes(path.read_bytes()[:200])
    assert count_embedded_texts() == len(VOCABULARY)
    assert count_embedded_texts(model_name="other") == len(VOCABULARY)
    encoder.checksum = 1
    assert count_embedded_texts() == len(VOCABULARY)


def test_namer_tolerates_an_unwritable_cache(encoder, tmp_path):
    (tmp_path / "cache").write_text("not a directory")
    contrast = encoder.add_images(16, boat=1), encoder.add_images(16)
    assert create_namer().describe_difference([contrast]) == (["boat"], [])


def test_namer_names_the_extra_if_transformers_is_missing(monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers.utils.logging", None)
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(FeedlightError, match=r"pip install 'feedlight\[pretrained\]'"):
        create_namer()


def test_namer_tries_local_files_first_and_reports_load_errors(monkeypatch):
    transformers = mock.Mock()
    load_model = transformers.AutoModel.from_pretrained
    load_model.side_effect = OSError("no such model")
    set_hook = mock.Mock(return_value="previous hook")
    monkeypatch.setitem(sys.modules, "transformers", transformers)
    monkeypatch.setitem(
        sys.modules, "transformers.utils.logging", SimpleNamespace(set_tqdm_hook=set_hook)
    )
    warning_filters = list(warnings.filters)
    with pytest.raises(FeedlightError, match="'fake': no such model"):
        create_namer()
    assert [call.kwargs["local_files_only"] for call in load_model.call_args_list] == [True, False]
    set_hook.assert_called_with("previous hook")
    assert warnings.filters == warning_filters
    assert not logging.getLogger("transformers.configuration_utils").filters


def test_vocabulary_has_unique_short_phrases():
    words = naming._read_vocabulary()
    assert len({word.lower() for word in words}) == len(words) > 400
    assert all(word == word.strip() and len(word.split()) <= 4 for word in words)
