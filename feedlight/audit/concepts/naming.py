"""Name the difference between two sets of images with a vision-language model."""

from collections.abc import Sequence
from functools import cached_property, partial
from itertools import batched
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import normalize

from feedlight.backbones.transformers_loading import load_pretrained
from feedlight.data.images import LazyImages
from feedlight.datamodules.sources.directories import get_cache_directory
from feedlight.seeding import generator
from feedlight.storage.tensor_cache import load_or_compute_tensor
from feedlight.utilities.checksums import compute_checksum
from feedlight.utilities.precision import scale_pixels, select_device

DEFAULT_CONCEPT_MODEL = "google/siglip-base-patch16-224"
PROMPT_TEMPLATE = "a photo of {}."
BATCH_SIZE = 16

MAX_IMAGES_PER_CALL = 128
MAX_IMAGES_PER_SIDE = 32
MAX_CONTRAST_COUNT = 16
MAX_WORD_COUNT = 4

PERMUTATION_COUNT = 1000
SIGNIFICANCE_LEVEL = 0.01
# A difference that no word describes still has significant cosines of about 0.1 with many words.
MIN_COSINE = 0.15
# Words whose centered embeddings have at least this cosine are treated as synonyms.
SYNONYM_COSINE = 0.6


class ConceptNamer:
    """Describes how two sets of images differ, in words from a general vocabulary.

    A word's score is the projection of the within-class difference of mean image embeddings onto
    its centered text embedding. The model reads text in images, so an overlay may be named by its
    content rather than as a logo. The default model does not name JPEG artifacts.

    Args:
        images: The images that row indices refer to.
        model_name: The Hugging Face name or the directory of a SigLIP or CLIP model.
        extra_words: Words or short phrases to add to the vocabulary.

    Raises:
        FeedlightError: If transformers cannot be imported, or the model cannot be loaded.
    """

    def __init__(
        self, images: LazyImages, model_name: str, extra_words: Sequence[str] = ()
    ) -> None:
        self._model_name = model_name
        self._encoder = _Encoder(model_name)
        self._images = images.resize(self._encoder.image_size, self._encoder.interpolation)
        self._image_embeddings: dict[int, Tensor] = {}
        self._vocabulary = _read_vocabulary()
        self._extra_words = [word.strip() for word in extra_words if word.strip()]

    def describe_difference(
        self, contrasts: Sequence[tuple[Tensor, Tensor]]
    ) -> tuple[list[str], list[str]]:
        """Find the words that distinguish the first side of each contrast from the second.

        A call embeds at most `MAX_IMAGES_PER_CALL` images, and reuses those of earlier calls.

        Args:
            contrasts: For each class, two tensors of row indices with the most typical rows first.
                A contrast with an empty side is ignored.

        Returns:
            The words of the first sides and those of the second sides, best first. Each list has
            at most `MAX_WORD_COUNT` words, and is empty if no word describes a significant
            difference.

        Raises:
            FeedlightError: If an image is unreadable.
        """
        embeddings = [
            (self._embed_rows(first), self._embed_rows(second))
            for first, second in _truncate_contrasts(contrasts)
        ]
        if not embeddings:
            return [], []
        scores, threshold = _score_words(embeddings, self._word_directions)
        return self._select_words(scores, threshold), self._select_words(-scores, threshold)

    def _select_words(self, scores: Tensor, threshold: float) -> list[str]:
        """Return the best words with a score above `threshold`, skipping synonyms."""
        directions = self._word_directions
        selected: list[int] = []
        for index in scores.argsort(descending=True, stable=True).tolist():
            if scores[index] <= threshold or len(selected) == MAX_WORD_COUNT:
                break
            if (directions[selected] @ directions[index] < SYNONYM_COSINE).all():
                selected.append(index)
        words = self._vocabulary + self._extra_words
        return [words[index] for index in selected]

    def _embed_rows(self, rows: Tensor) -> Tensor:
        """Return the embeddings of `rows`, computing only those that are not in memory."""
        missing = sorted(set(rows.tolist()) - self._image_embeddings.keys())
        for batch in batched(missing, BATCH_SIZE):
            embeddings = self._encoder.embed_images(self._images[torch.tensor(batch)])
            self._image_embeddings.update(zip(batch, embeddings, strict=True))
        return torch.stack([self._image_embeddings[row] for row in rows.tolist()])

    @cached_property
    def _word_directions(self) -> Tensor:
        """The centered unit embeddings of the vocabulary, followed by those of the extra words."""
        embeddings = self._load_vocabulary_embeddings()
        mean = embeddings.mean(0)
        if self._extra_words:  # Embedded separately, so that they do not invalidate the cache.
            embeddings = torch.cat([embeddings, self._embed_words(self._extra_words)])
        return normalize(embeddings - mean)

    def _load_vocabulary_embeddings(self) -> Tensor:
        """Read the vocabulary's embeddings from the disk cache, or compute and store them."""
        key = (self._model_name, self._encoder.checksum, PROMPT_TEMPLATE, self._vocabulary)
        embed = partial(self._embed_words, self._vocabulary)
        return load_or_compute_tensor(get_cache_directory() / "concepts", key, embed)

    def _embed_words(self, words: Sequence[str]) -> Tensor:
        batches = batched(map(PROMPT_TEMPLATE.format, words), BATCH_SIZE)
        return torch.cat([self._encoder.embed_texts(batch) for batch in batches])


def _read_vocabulary() -> list[str]:
    """Return the phrases in `vocabulary.txt`, without blank lines and `#` headings."""
    lines = Path(__file__).with_name("vocabulary.txt").read_text(encoding="utf-8").splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def _compute_weight(contrast: tuple[Tensor, Tensor]) -> float:
    """Return the inverse variance of a contrast's difference of means, up to a constant."""
    first, second = map(len, contrast)
    return first * second / (first + second)


def _truncate_contrasts(contrasts: Sequence[tuple[Tensor, Tensor]]) -> list[tuple[Tensor, Tensor]]:
    """Keep the largest two-sided contrasts, and as many leading rows as the limits allow."""
    two_sided = [(first, second) for first, second in contrasts if len(first) and len(second)]
    selected = sorted(two_sided, key=_compute_weight, reverse=True)[:MAX_CONTRAST_COUNT]
    lengths = [len(side) for contrast in selected for side in contrast]
    limit = MAX_IMAGES_PER_SIDE
    while sum(min(length, limit) for length in lengths) > MAX_IMAGES_PER_CALL:
        limit -= 1
    return [(first[:limit], second[:limit]) for first, second in selected]


def _score_words(
    contrasts: Sequence[tuple[Tensor, Tensor]], directions: Tensor
) -> tuple[Tensor, float]:
    """Project the difference between the sides onto each word.

    Args:
        contrasts: For each class, the image embeddings of both sides, of shape `(N, D)`.
        directions: The unit vectors of the words, of shape `(W, D)`.

    Returns:
        The scores, of shape `(W,)` and positive for the first sides, and the threshold that a
        score's magnitude must exceed. It controls the family-wise error rate by permuting the
        sides within each class (Westfall and Young, 1993), and enforces `MIN_COSINE`.
    """
    random = generator(0, "concept permutations")
    # Row 0 is the observed difference, and the other rows are its permutations.
    differences = torch.zeros(1 + PERMUTATION_COUNT, directions.shape[1])
    for first, second in contrasts:
        coefficients = torch.tensor(
            [1 / len(first)] * len(first) + [-1 / len(second)] * len(second)
        )
        orders = torch.rand(len(differences), len(coefficients), generator=random).argsort()
        orders[0] = torch.arange(len(coefficients))
        weight = _compute_weight((first, second))
        differences += weight * coefficients[orders] @ torch.cat([first, second])
    scores = differences @ directions.T
    critical_value = scores[1:].abs().amax(1).quantile(1 - SIGNIFICANCE_LEVEL)
    # The tolerance keeps rounding errors from breaking ties, as with few or identical images.
    return scores[0], float(max(critical_value, MIN_COSINE * differences[0].norm())) + 1e-4


class _Encoder:
    """A SigLIP or CLIP model. All embeddings are float32 CPU tensors with unit norm."""

    def __init__(self, model_name: str) -> None:
        load = partial(self._load_model, model_name)
        load_pretrained(load, f"the concept model {model_name!r}", "a SigLIP or CLIP model")

    def _load_model(self, model_name: str, local_files_only: bool) -> None:
        from transformers import AutoImageProcessor, AutoModel, AutoTokenizer

        options = {"local_files_only": local_files_only, "trust_remote_code": False}
        # With `use_kernels`, transformers would download compiled kernels.
        model = AutoModel.from_pretrained(
            model_name, dtype=torch.float32, use_kernels=False, **options
        )
        if not (hasattr(model, "get_image_features") and hasattr(model, "get_text_features")):
            raise ValueError(f"{type(model).__name__} does not embed both images and text.")
        processor = AutoImageProcessor.from_pretrained(model_name, **options)
        self._tokenizer = AutoTokenizer.from_pretrained(model_name, **options)
        self._device = select_device()
        self._model = model.to(self._device).eval()
        self._mean = torch.tensor(processor.image_mean, device=self._device).view(3, 1, 1)
        self._std = torch.tensor(processor.image_std, device=self._device).view(3, 1, 1)
        self._token_count = model.config.text_config.max_position_embeddings
        # Distinguishes revisions of a model that share a name.
        self.checksum = compute_checksum(*list(model.text_model.parameters())[-2:])
        self.image_size: int = model.config.vision_config.image_size
        self.interpolation = Image.Resampling(processor.resample).name.lower()

    @torch.no_grad()
    def embed_images(self, pixels: Tensor) -> Tensor:
        """Embed `uint8` pixels of shape `(N, 3, image_size, image_size)`."""
        values = (scale_pixels(pixels.to(self._device)) - self._mean) / self._std
        output = self._model.get_image_features(pixel_values=values)
        return normalize(output.pooler_output.float()).cpu()

    @torch.no_grad()
    def embed_texts(self, texts: Sequence[str]) -> Tensor:
        """Embed a batch of texts."""
        # SigLIP pools the last position, so it needs the padding that it was trained with.
        tokens = self._tokenizer(
            list(texts),
            padding="max_length",
            truncation=True,
            max_length=self._token_count,
            return_tensors="pt",
        )
        output = self._model.get_text_features(input_ids=tokens["input_ids"].to(self._device))
        return normalize(output.pooler_output.float()).cpu()
