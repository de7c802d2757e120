"""Extended ColoredMNIST (Choe, Ham and Park 2020)."""

from typing import Any, Literal

from torch import Tensor

from feedlight.datamodules.planted.colored_mnist import ColoredMNIST


class ExtendedColoredMNIST(ColoredMNIST):
    """ColoredMNIST with the classes, splits and noise model of Choe et al.

    As in [the paper](https://arxiv.org/abs/2004.05007), the last 10,000 training images form the
    test split. MNIST's test images form the validation split.

    Args:
        wrong_class: The class that a flipped label or color receives. The paper uses the next
            class, so with more than two classes the color can reveal a flipped label.
        **kwargs: Arguments of `ColoredMNIST`.
    """

    extra_tests = ("train",)

    def __init__(self, wrong_class: Literal["next", "random"] = "next", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.wrong_class = wrong_class

    def load_digits(self, split: str) -> tuple[Tensor, Tensor, Tensor]:
        return super().load_digits({"train": "train", "val": "test", "test": "val"}[split])

    def map_digits_to_classes(self, digits: Tensor) -> Tensor:
        return (digits // (10 // self.num_classes)).clamp(max=self.num_classes - 1)
