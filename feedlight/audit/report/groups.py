"""Select the groups of samples that the report's charts and tables show."""

from typing import Any

from feedlight.audit.verdict import MIN_GROUP_SIZE

MAX_CHART_CLASSES = 6
MAX_TABLE_GROUPS = 40


def select_chart_groups(entry: dict[str, Any]) -> list[dict[str, Any]]:
    """Return a finding's failing group, followed by its largest other groups.

    Args:
        entry: An entry of `findings` in `results.json`.
    """
    groups = sorted(entry["groups"], key=lambda g: (g != entry["failing_group"], -g["size"]))
    return groups[:MAX_CHART_CLASSES]


def summarize_models(results: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the test accuracies of the user's model, ERM and the robust model, if they exist.

    Args:
        results: The contents of `results.json`.

    Returns:
        For each model its `name`, its `average` accuracy, its `worst_group` among those with at
        least `MIN_GROUP_SIZE` samples or `None`, and the `groups` for the table, which are the
        same for all models.
    """
    names = {"external": "Your model", "erm": "ERM", "robust": "Robust"}
    keys = [key for key in names if key in results]
    if results["robust"]["objective"] == "ERM":
        keys.remove("robust")
    groups = {
        key: [_describe_group(group, results["data"]) for group in results[key]["groups"]]
        for key in keys
    }
    indices = _select_table_indices([*groups.values()])
    return [
        {
            "name": names[key],
            "average": {
                "value": results[key]["accuracy"],
                "interval": results[key]["accuracy_interval"],
            },
            "worst_group": _find_worst_group(groups[key]),
            "groups": [groups[key][index] for index in indices],
        }
        for key in keys
    ]


def _describe_group(group: dict[str, Any], data: dict[str, Any]) -> dict[str, Any]:
    if "attribute" in group:
        name = data["attribute_values"][group["attribute"]]
    else:
        name = "conflicting" if group["environment"] else "not conflicting"
    return {
        "class": data["classes"][group["label"]],
        "name": name,
        "size": group["size"],
        "value": group["accuracy"],
        "interval": group["interval"],
    }


def _find_worst_group(groups: list[dict[str, Any]]) -> dict[str, Any] | None:
    if not (groups := [group for group in groups if group["size"] >= MIN_GROUP_SIZE]):
        return None
    # The group with the lowest estimate need not be the one with the lowest true accuracy.
    interval = [min(group["interval"][bound] for group in groups) for bound in (0, 1)]
    return min(groups, key=lambda group: group["value"]) | {"interval": interval}


def _select_table_indices(groups_by_model: list[list[dict[str, Any]]]) -> list[int]:
    """Order the groups by their lowest accuracy under any model, with the small ones last."""
    keys = [
        (groups[0]["size"] < MIN_GROUP_SIZE, min(group["value"] for group in groups))
        for groups in zip(*groups_by_model, strict=True)
    ]
    return sorted(range(len(keys)), key=keys.__getitem__)[:MAX_TABLE_GROUPS]
