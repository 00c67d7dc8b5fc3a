"""Subsets of a model's sensors, as positions, and how its graph names them."""

from itertools import combinations

Subset = tuple[int, ...]


def subsets(count: int) -> list[Subset]:
    """Every subset but the empty one, largest first."""
    return [subset for size in range(count, 0, -1) for subset in combinations(range(count), size)]


def subset_key(subset: Subset) -> str:
    return "_".join(map(str, subset))


def input_name(position: int) -> str:
    return f"sensor_{position}"


def output_names(subset: Subset) -> tuple[str, str]:
    return f"labels_{subset_key(subset)}", f"scores_{subset_key(subset)}"
