"""The bundled config files, which are installed with the package."""

from pathlib import Path

from feedlight.errors import require


def find_config(name: str) -> Path:
    """Resolve the path of a config file.

    Args:
        name: A path. If it does not exist, `configs/NAME.yaml` refers to the bundled config.

    Returns:
        The path of an existing file.

    Raises:
        FeedlightError: If neither file exists.
    """
    if Path(name).exists():
        return Path(name)
    bundled_path = Path(__file__).parent / name.removeprefix("configs/")
    require(bundled_path.is_file(), f"Config file not found: {name}.")
    return bundled_path
