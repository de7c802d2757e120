"""LightningDataModules whose samples carry mutable environment labels."""

from feedlight.datamodules.base import EnvironmentDataModule
from feedlight.datamodules.custom.embeddings import Embeddings
from feedlight.datamodules.custom.image_files import ImageFiles
from feedlight.datamodules.custom.table import Table
from feedlight.datamodules.custom.text_embeddings import TextEmbeddings
from feedlight.datamodules.datasets import Datasets
from feedlight.datamodules.photographs import Photographs
from feedlight.datamodules.photographs.celeba import CelebA
from feedlight.datamodules.photographs.waterbirds import Waterbirds
from feedlight.datamodules.planted import PlantedShortcut
from feedlight.datamodules.planted.colored_digits import ColoredDigits
from feedlight.datamodules.planted.colored_mnist import ColoredMNIST
from feedlight.datamodules.planted.extended_cmnist import ExtendedColoredMNIST
from feedlight.datamodules.planted.inverse_cmnist import InverseColoredMNIST
from feedlight.datamodules.planted.punctuated_sst2 import PunctuatedSST2
from feedlight.datamodules.planted.square_mnist import SquareMNIST

__all__ = [
    "CelebA",
    "ColoredDigits",
    "ColoredMNIST",
    "Datasets",
    "Embeddings",
    "EnvironmentDataModule",
    "ExtendedColoredMNIST",
    "ImageFiles",
    "InverseColoredMNIST",
    "Photographs",
    "PlantedShortcut",
    "PunctuatedSST2",
    "SquareMNIST",
    "Table",
    "TextEmbeddings",
    "Waterbirds",
]
