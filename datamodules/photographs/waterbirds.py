"""The Waterbirds dataset."""

from pathlib import Path

from feedlight.data.split import ValueNames
from feedlight.datamodules.photographs.base import SPLITS, Entry, Photographs
from feedlight.datamodules.sources.archives import find_dataset_directories
from feedlight.datamodules.sources.directories import get_data_directory
from feedlight.errors import FeedlightError
from feedlight.readers.csv_columns import CSVColumnReader
from feedlight.readers.csv_files import find_header

ARCHIVE_URL = "https://nlp.stanford.edu/data/dro/waterbird_complete95_forest2water2.tar.gz"
COLUMNS = ("img_id", "img_filename", "y", "split", "place")


class Waterbirds(Photographs):
    """Birds on land or water backgrounds that correlate with the class.

    Label 1 is a waterbird, and attribute 1 is a water background. See
    [Sagawa et al. 2020](https://arxiv.org/abs/1911.08731).
    """

    reports_weighted_accuracy = True

    @property
    def value_names(self) -> ValueNames:
        return ValueNames(("landbird", "waterbird"), ("land", "water"))

    def catalogue(self) -> tuple[Path, dict[str, list[Entry]]]:
        path = self._find_metadata()
        reader = CSVColumnReader(find_header(path, [COLUMNS]), COLUMNS, as_text=True)
        splits, ids = reader.parse_integers("split", (0, 1, 2)), reader.parse_integers("img_id")
        names = reader.get_text("img_filename").str.replace("\\", "/").tolist()
        labels, attributes = (reader.parse_integers(name, (0, 1)) for name in ("y", "place"))
        entries: dict[str, list[Entry]] = {name: [] for name in SPLITS}
        for split, *entry in zip(splits, ids, names, labels, attributes, strict=True):
            entries[SPLITS[split]].append(tuple(entry))
        return path.parent, entries

    def _find_metadata(self) -> Path:
        root = get_data_directory(self.root)
        for directory in find_dataset_directories(root, "waterbird.*", self.cache):
            if (path := directory / "metadata.csv").is_file():
                return path
        raise FeedlightError(
            f"Waterbirds is not in {root}. Put {ARCHIVE_URL} (extracted or not) or WILDS' "
            "waterbirds_v1.0 there, or set FEEDLIGHT_DATA to a directory that contains either."
        )
