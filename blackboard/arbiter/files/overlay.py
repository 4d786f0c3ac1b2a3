"""Laying one rule file over another."""

from blackboard.arbiter.files.layers import Placed, refusal_at


def overlay(under: Placed | None, over: Placed, *, new_first: bool = False) -> Placed:
    """Mappings merge by key, and ``null`` removes one. Lists of items with an ``id`` merge by it.

    A heading with nothing under it changes nothing.
    """
    below = under.value if under else None
    if isinstance(over.value, dict):
        merged = dict(below) if isinstance(below, dict) else {}
        for key, child in over.value.items():
            if child.value is not None or key not in merged:
                # The first matching rule sets the thresholds, so an upper file's rules go in front.
                merged[key] = overlay(merged.get(key), child, new_first=key == "rules")
            elif not child.blank:
                del merged[key]
            elif not isinstance(merged[key].value, dict | list | None):
                raise refusal_at(child.place, f"`{key}` has no value. Give it one, or `null` to remove it.")
        return Placed(merged, over.place)
    if isinstance(over.value, list) and over.value and all(item.id is not None for item in over.value):
        kept = {item.id: item for item in below if item.id is not None} if isinstance(below, list) else {}
        return Placed(_merge_items(kept, over.value, new_first), over.place)
    return over


def _merge_items(kept: dict[str | None, Placed], items: list[Placed], new_first: bool) -> list[Placed]:
    added: list[Placed] = []
    lines: dict[str | None, int] = {}
    for item in items:
        if item.id in lines:
            raise refusal_at(item.place, f"the id `{item.id}` is used on line {lines[item.id]}. Rename one.")
        lines[item.id] = item.place.line
        if "remove" in item.value and item.value["remove"].value is True:
            if kept.pop(item.id, None) is None:
                ids = ", ".join(map(str, kept)) or "none"
                raise refusal_at(item.place, f"there is no `{item.id}` to remove. The ids are: {ids}.")
        elif item.id in kept:
            kept[item.id] = overlay(kept[item.id], item)
        else:
            added.append(overlay(None, item))
    return [*added, *kept.values()] if new_first else [*kept.values(), *added]
