"""The console summary of how user-supplied data was read."""

from typing import Any

MAX_LISTED_COLUMNS = 12
MAX_LISTED_CLASSES = 50


def format_data_lines(description: dict[str, Any]) -> list[str]:
    """Return the classes with their counts, the columns by role, and the notes.

    Args:
        description: The result of `CustomDataModule.describe_data`.

    Returns:
        Lines that may contain control characters. Print them with `join_printable_lines`.
    """
    classes = description["classes"]
    if counts := description.get("class_counts"):  # Absent from the results of earlier releases.
        classes = [f"{name} ({count:,})" for name, count in zip(classes, counts, strict=True)]
    columns_by_role: dict[str, list[str]] = {}
    for name, role in description["columns"].items():
        columns_by_role.setdefault(role, []).append(name)
    lines = [_format_list("classes", classes, MAX_LISTED_CLASSES)]
    lines += [_format_list(*item, MAX_LISTED_COLUMNS) for item in columns_by_role.items()]
    return [*lines, *dict.fromkeys(description["notes"])]


def _format_list(title: str, items: list[str], limit: int) -> str:
    suffix = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return f"{title[0].upper()}{title[1:]}: {', '.join(items[:limit])}{suffix}"
