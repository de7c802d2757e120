"""Find and remove a classifier's shortcut when nobody has labeled it."""

from pathlib import Path

__version__ = "0.1.0"

# In a checkout, symbolic links make the top-level `callbacks`, `datamodules` and `configs`
# subpackages. Windows clones, zip downloads and sdists have no links, so search the parent too.
if not (Path(__file__).parent / "callbacks").is_dir():
    __path__.append(str(Path(__file__).parents[1]))
