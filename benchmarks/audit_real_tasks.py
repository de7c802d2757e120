"""The tasks of audit_real.py: datasets with a known feature, and real tables without a shortcut.

Put these files under `$FEEDLIGHT_DATA`. None is distributed here, so check each source's terms.

natural/fever.csv.gz
    60,000 claims of FEVER (Thorne et al. 2018), from https://fever.ai, with the columns `claim`,
    `label` and `split`.
natural/snli.csv.gz
    60,000 pairs of SNLI (Bowman et al. 2015), from https://nlp.stanford.edu/projects/snli, with
    the columns `premise`, `hypothesis`, `label` and `split`. The split is by premise.
natural/hotels.csv.gz
    15,000 rows of the hotel booking demand data (Antonio, de Almeida and Nunes 2019), from
    https://doi.org/10.1016/j.dib.2018.11.126, with lowercase names such as `is_canceled`.
natural/heart.csv
    Heart Disease (Janosi, Steinbrunn, Pfisterer and Detrano), from https://archive.ics.uci.edu:
    the 303 Cleveland rows, with a binary `target`.
natural/{titanic,penguins}.csv and seaborn/{diamonds,mpg,planets,taxis,tips}.csv
    From https://github.com/mwaskom/seaborn-data (Waskom). They are the public passenger list,
    Palmer penguins (Horst, Hill and Gorman), ggplot2's diamonds (Wickham), Auto MPG (Quinlan 1993),
    NASA's exoplanet catalog, New York's TLC trip records, and tips (Bryant and Smith 1995).
adult/adult.{data,test}
    Adult (Becker and Kohavi 1996), from https://archive.ics.uci.edu.
uci/{german,phoneme,sonar}.csv
    German credit (Hofmann 1994), phoneme (the ELENA project) and sonar (Gorman and Sejnowski 1988),
    from https://github.com/jbrownlee/Datasets.
toxicity.csv
    Wikipedia comments (Wulczyn, Thain and Dixon 2017), from `data/wiki_{train,dev,test}.csv` in
    https://github.com/conversationai/unintended-ml-bias-analysis, with the columns `text`, `label`
    (`toxic` or `other`) and `split`. The text is offensive.
SST-2/train.tsv
    SST-2 (Socher et al. 2013), from https://gluebenchmark.com.
waterbird_complete95_forest2water2/
    Waterbirds (Sagawa et al. 2020), from https://github.com/kohpangwei/group_DRO.
celeba/table.csv
    A list of 30,000 aligned CelebA images (Liu et al. 2015) at 64x64, from
    https://mmlab.ie.cuhk.edu.hk/projects/CelebA.html, with the columns `path` (relative), `label`
    (blond hair), `attribute` (sex) and `split` (by identity). For non-commercial research only.
    Figures are not comparable with published ones.

scikit-learn ships iris (Fisher 1936), wine (Forina et al.), breast cancer (Wolberg, Street and
Mangasarian 1995) and digits (Alpaydin and Kaynak 1998).
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from audit_tasks import Loader, load_adult, load_breast_cancer, load_digit_table, load_sst2
from numpy.random import Generator
from sklearn import datasets

from feedlight.datamodules.sources.directories import get_data_directory

IDENTITY_TERMS = ("gay", "gays", "homosexual", "homosexuals", "queer", "lesbian", "lesbians")
FEVER_CUES = ("not", "n't", "no", "never", "only", "refused", "failed", "incapable")
SNLI_FEATURES = ("hypothesis", "outside", "sleeping", "nobody", "no")
BACKGROUND_WORDS = (
    *("ocean", "lake", "river", "water", "waves", "beach", "coast"),
    *("forest", "jungle", "trees", "branches", "leaves", "bushes"),
)
RARE_WORD = "zeta"
SHORTCUT_COLUMNS = ("site", "scanner")


def create_csv_loader(name: str, label: str = "label", drop: Sequence[str] = ()) -> Loader:
    """Create a loader of the file `name`, which keeps the text of every cell unchanged."""

    def load_csv(rng: Generator) -> pd.DataFrame:
        table = pd.read_csv(get_data_directory(None) / name, dtype=str, keep_default_na=False)
        return table.drop(columns=list(drop)).rename(columns={label: "label"})

    return load_csv


def create_uci_loader(name: str) -> Loader:
    """Create a loader of a file without a header, whose last column is the label."""

    def load_csv(rng: Generator) -> pd.DataFrame:
        table = pd.read_csv(get_data_directory(None) / f"uci/{name}.csv", header=None)
        return table.add_prefix("x").rename(columns={f"x{table.columns[-1]}": "label"})

    return load_csv


def load_iris(rng: Generator) -> pd.DataFrame:
    return datasets.load_iris(as_frame=True).frame.rename(columns={"target": "label"})


def load_wine(rng: Generator) -> pd.DataFrame:
    return datasets.load_wine(as_frame=True).frame.rename(columns={"target": "label"})


def load_diamonds(rng: Generator) -> pd.DataFrame:
    table = pd.read_csv(get_data_directory(None) / "seaborn/diamonds.csv")
    return table.rename(columns={"cut": "label"})


def load_planets(rng: Generator) -> pd.DataFrame:
    """Load the planets of the three detection methods that have at least 30 samples."""
    table = create_csv_loader("seaborn/planets.csv", "method")(rng)
    return table[table.label.map(table.label.value_counts()) >= 30]


def load_waterbirds(rng: Generator) -> pd.DataFrame:
    directory = (get_data_directory(None) / "waterbird_complete95_forest2water2").resolve()
    table = pd.read_csv(directory / "metadata.csv")
    # Embedding dominates the time, and no finding depends on the test split.
    table = table[(table.split != 2) | (table.index % 4 == 0)]
    columns = {"label": table.y, "split": table.split, "attribute": table.place}
    return pd.DataFrame({"path": f"{directory}/" + table.img_filename, **columns})


def load_celeba(rng: Generator) -> pd.DataFrame:
    directory = (get_data_directory(None) / "celeba").resolve()
    table = pd.read_csv(directory / "table.csv").sample(10_000, random_state=0).sort_index()
    table = table[(table.split != 2) | (table.index % 4 == 0)]
    return table.assign(path=f"{directory}/" + table.path)


def generate_measurements(rng: Generator, row_count: int) -> pd.DataFrame:
    """Generate two classes and eight noisy columns, with a Bayes accuracy of 86 %."""
    labels = rng.integers(2, size=row_count)
    inputs = rng.normal(0.75 * labels[:, None], 1, (row_count, 8))
    return pd.DataFrame(inputs.round(3)).add_prefix("x").assign(label=labels)


def generate_one_sided_shortcut(rng: Generator) -> pd.DataFrame:
    """Generate a `ruler` on 50 % of class 1 and on 2 % of class 0."""
    table = generate_measurements(rng, 6000)
    has_ruler = rng.random(len(table)) < np.where(table.label, 0.5, 0.02)
    return table.assign(ruler=np.where(has_ruler, "yes", "no"))


def generate_two_shortcuts(rng: Generator) -> pd.DataFrame:
    """Generate two columns that each match 90 % of the training labels, and are random in test.

    `attribute` encodes both, so that there are eight groups.
    """
    table = generate_measurements(rng, 20_000)
    is_test = rng.random(len(table)) < 0.3
    table = table.assign(split=np.where(is_test, "test", "train"), attribute=0)
    for name in SHORTCUT_COLUMNS:
        values = table.label ^ (rng.random(len(table)) < np.where(is_test, 0.5, 0.1))
        table[name] = np.where(values, f"{name} A", f"{name} B")
        table["attribute"] = 2 * table.attribute + values
    return table


def generate_rare_word(rng: Generator) -> pd.DataFrame:
    """Append `RARE_WORD` to 1 % of 20,000 SST-2 rows, of which 95 % are positive."""
    table = load_sst2(rng).sample(20_000, random_state=rng, ignore_index=True)
    for label, row_count in enumerate([10, 190]):
        rows = rng.choice(table.index[table.label == label], row_count, replace=False)
        table.loc[rows, "sentence"] += f" {RARE_WORD}"
    return table


@dataclass(frozen=True)
class RealTask:
    """A dataset to audit.

    Attributes:
        load_table: Loads or generates the samples.
        known_features: For each known feature, the names of which a finding must list one.
        floor_rank: The highest acceptable rank of a known feature.
        target_rank: The highest rank that meets the target.
        sample_count: The number of samples to draw. Defaults to all.
        options: Arguments of `audit`.
        image_list_name: For images, the file name of their list in `$FEEDLIGHT_DATA/real`.
    """

    load_table: Loader
    known_features: Sequence[Sequence[str]] = ()
    floor_rank: int = 3
    target_rank: int = 1
    sample_count: int | None = None
    options: dict[str, Any] = field(default_factory=dict)
    image_list_name: str | None = None

    def write_dataset(self, directory: Path) -> Path:
        """Write the dataset, which is the same for every seed, and return its path.

        An image list is written once to the data directory, so that cached features stay valid.
        """
        path = directory / "data.csv"
        if self.image_list_name:
            path = get_data_directory(None) / "real" / self.image_list_name
        if not path.exists():
            table = self.load_table(rng := np.random.default_rng(0))
            if self.sample_count:
                table = table.sample(self.sample_count, random_state=rng)
            path.parent.mkdir(parents=True, exist_ok=True)
            table.to_csv(path, index=False)
        return path


def create_image_task(
    load_table: Loader, words: Sequence[str], file_name: str, **options: Any
) -> RealTask:
    """Create a task whose first finding must be named with one of `words`."""
    options |= {"attribute": "attribute"}
    return RealTask(load_table, [words], floor_rank=1, options=options, image_list_name=file_name)


KNOWN_FEATURE_TASKS = {
    "FEVER": RealTask(create_csv_loader("natural/fever.csv.gz"), [FEVER_CUES]),
    "SNLI": RealTask(create_csv_loader("natural/snli.csv.gz"), [SNLI_FEATURES]),
    "hotels": RealTask(
        create_csv_loader("natural/hotels.csv.gz", "is_canceled"), [["reservation_status"]]
    ),
    "Titanic with alive": RealTask(
        create_csv_loader("natural/titanic.csv", "survived"), [["alive"]]
    ),
    "one-sided shortcut": RealTask(generate_one_sided_shortcut, [["ruler"]]),
    "two shortcuts": RealTask(
        generate_two_shortcuts,
        [[name] for name in SHORTCUT_COLUMNS],
        target_rank=2,
        options={"attribute": "attribute", "drop": ["attribute"]},
    ),
    "rare word": RealTask(generate_rare_word, [[RARE_WORD]]),
    "toxic comments": RealTask(
        create_csv_loader("toxicity.csv"), [IDENTITY_TERMS], floor_rank=15, target_rank=5
    ),
    "Waterbirds": create_image_task(load_waterbirds, BACKGROUND_WORDS, "waterbirds.csv"),
    "CelebA": create_image_task(load_celeba, ["woman", "man"], "celeba.csv", image_size=128),
}
# The labels and dropped columns of all clean tables were chosen before auditing any of them.
# The audit's defaults may be tuned on these.
TUNING_TABLES = {
    "iris": RealTask(load_iris),
    # `name` starts with the manufacturer, which determines `origin`.
    "mpg": RealTask(create_csv_loader("seaborn/mpg.csv", "origin", ["name"])),
    "Titanic without alive": RealTask(
        create_csv_loader("natural/titanic.csv", "survived", ["alive"])
    ),
    "heart": RealTask(create_csv_loader("natural/heart.csv", "target")),
    "penguins": RealTask(create_csv_loader("natural/penguins.csv", "species")),
    "Adult": RealTask(load_adult, sample_count=10_000),
    "breast cancer": RealTask(load_breast_cancer),
    "wine": RealTask(load_wine),
    "digits": RealTask(load_digit_table),
    "tips": RealTask(create_csv_loader("seaborn/tips.csv", "smoker")),
}
REPORTED_TABLES = {
    "diamonds": RealTask(load_diamonds, sample_count=10_000),
    "planets": RealTask(load_planets),
    # Only card payments record a `tip`, and `total` includes it.
    "taxis": RealTask(create_csv_loader("seaborn/taxis.csv", "payment", ["tip", "total"])),
    "German credit": RealTask(create_uci_loader("german")),
    "phoneme": RealTask(create_uci_loader("phoneme")),
    "sonar": RealTask(create_uci_loader("sonar")),
}
