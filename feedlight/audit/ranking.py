"""Order findings by the audited model's dependence, so that noise does not decide near ties."""

from collections.abc import Callable, Iterable

from feedlight.audit.evidence import Evidence

# A z-score has a standard error of 1, so closer priorities cannot be distinguished.
TIE_MARGIN = 2.0


def rank_by_priority[T](
    items: Iterable[T],
    get_evidence: Callable[[T], Evidence],
    get_tier: Callable[[T], tuple[bool, ...]],
) -> list[T]:
    """Return the items by descending tier, and then by `Evidence.priority`.

    The items within `TIE_MARGIN` of the highest remaining priority are tied. The strongest of them
    comes next, because its strength depends on the data alone, and not on a few model errors.

    Args:
        items: The findings.
        get_evidence: Returns the measurements of an item.
        get_tier: Returns a key that takes precedence over the priority.
    """
    remaining, ranked = [(get_tier(item), get_evidence(item), item) for item in items], []
    while remaining:
        top_tier, top_priority = max((tier, evidence.priority) for tier, evidence, _ in remaining)
        strengths = {
            index: evidence.strength.value
            for index, (tier, evidence, _) in enumerate(remaining)
            if tier == top_tier and evidence.priority >= top_priority - TIE_MARGIN
        }
        ranked.append(remaining.pop(max(strengths, key=strengths.__getitem__))[2])
    return ranked
