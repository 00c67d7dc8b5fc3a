"""Working out how each sensor that has no files is computed, and refusing what cannot be."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from fieldsense.datasets.description import Description
from fieldsense.errors import InputError
from fieldsense.formats.documents import suggestion
from fieldsense.sensors import vegetation
from fieldsense.sensors.derived import BY_NAME, ROLES, DepthSettings, Derived, Method
from fieldsense.sensors.spec import Sensor

_WIDEST_JET_M = 100
"""The colours are linear in distance, so a sky at 600 m would leave the street one shade of blue."""
_USUAL_SOURCES = {"depth": "depth", "left": "rgb", "right": "right", "image": "rgb"}


class Recipe(NamedTuple):
    method: Method
    sources: dict[str, str]


def recipes(names: Iterable[str], stored: Collection[str], description: Description) -> dict[str, Recipe]:
    """For each of `names` that is derived, and each derived sensor that those need, sources first."""
    found: dict[str, Recipe] = {}
    known = [*stored, *(name for name in description.sensors if method_of(name, stored, description))]

    def visit(name: str, path: tuple[str, ...]) -> None:
        if name in path:
            raise InputError(f"{description.path}: {name} is derived from itself. Give it another name.")
        if name not in found and (method := method_of(name, stored, description)):
            sources = _sources(name, method, known, description)
            for source in sources.values():
                visit(source, (*path, name))
            found[name] = Recipe(method, sources)

    for name in names:
        visit(name, ())
    return found


def method_of(name: str, stored: Collection[str], description: Description) -> Method | None:
    """Files of that name come before a derivation, unless the description asks for one."""
    entry = description.entry(name)
    if entry.sources and not entry.derive and name not in BY_NAME:
        raise InputError(f"{description.path}: {name} has `from`, but no method. Add one, as `derive: hha`.")
    return entry.derive or (BY_NAME.get(name) if entry.sources or name not in stored else None)


def specify(name: str, recipe: Recipe, sensors: Mapping[str, Sensor], description: Description) -> Derived:
    """`sensors` holds the sources. The span of estimated depth is left to be measured."""
    method, entry = recipe.method, description.entry(name)
    given = {role: sensors[source] for role, source in recipe.sources.items()}
    for source in given.values():
        if wanted := _unfit(method, source):
            raise InputError(f"{name} needs {wanted}, which {source.name} is not. See {description.path}.")
    fields: dict[str, Any] = {}
    if method in vegetation.CHANNELS:
        fields = {"channels": vegetation.CHANNELS[method], "whites": whites_of(method, given, description)}
    elif method not in ("hha", "jet"):
        fields = {"kind": "depth", "channels": 1, "dtype": "float32"}
    if method == "jet":
        (low, high), metres = given["depth"].span, given["depth"].kind == "depth"
        fields["range"] = entry.range or (low, min(high, low + _WIDEST_JET_M) if metres else high)
    elif entry.range:
        raise InputError(f"{description.path}: only jet has a `range`. Remove that of {name}.")
    if method == "filled":
        fields["span"] = given["depth"].span
    if method == "monocular":
        settings = entry.model_dump(include={*DepthSettings.model_fields}, exclude_none=True)
        fields["settings"] = DepthSettings(**settings)
        fields |= {} if entry.output == "metres" else {"kind": "image", "span": (0, 1)}
    return Derived(name=name, method=method, sources=recipe.sources, **fields)


def _sources(name: str, method: Method, known: Collection[str], description: Description) -> dict[str, str]:
    given, roles = description.entry(name).sources, ROLES.get(method, vegetation.ROLES)
    where = f"{description.path}: {name}"
    if isinstance(given, list):
        if method in ROLES and len(given) not in (0, len(roles)):
            raise InputError(f"{where} reads {' and '.join(roles)}. Give `from` a sensor for each.")
        given = dict(zip(roles if method in ROLES else given, given, strict=False))
    if odd := [role for role in given if role not in roles]:
        raise InputError(f"{where} reads no {odd[0]}. Write `from: {{ROLE: SENSOR}}`, of {', '.join(roles)}.")
    if method in ROLES:
        sources = {role: given.get(role, _USUAL_SOURCES[role]) for role in roles}
    else:
        at_hand = {role: role for role in roles if role in known} | given
        sources = {role: at_hand[role] for role in vegetation.sources(method, at_hand, first=given).values()}
    for role, source in sources.items():
        if source not in known:
            raise InputError(
                f"{name} is computed from {source}, which {description.root} does not have. Name another in "
                f"{description.path}: sensors: {{{name}: {{from: {{{role}: ...}}}}}}. "
                + suggestion(source, known)
            )
    return sources


def _unfit(method: Method, source: Sensor) -> str | None:
    """What the method needs, if `source` is not that."""
    if method == "jet":
        return None if source.channels == 1 else "depth or a grey image"
    if method in ("filled", "hha"):
        return None if source.kind == "depth" else "depth in metres"
    return None if source.kind == "image" else "an image"


def whites_of(method: Method, bands: Mapping[str, Sensor], description: Description) -> dict[str, float]:
    stated = {role: description.entry(band.name).white for role, band in bands.items()}
    if method == "ndvi" and not any(stated.values()) and len({band.dtype for band in bands.values()}) == 1:
        # A ratio of bands of one type does not depend on their full scale.
        common = max(_full_scale(band) or 1000 * max(band.span[1], 1) for band in bands.values())
        return dict.fromkeys(bands, common)
    whites = {}
    for role, band in bands.items():
        if not (white := stated[role] or _full_scale(band)):
            raise InputError(
                f"{method} needs the value that {band.name} stores for white, and its frames reach only "
                f"{band.span[1]:.5g}. For a 12-bit camera, add `sensors: {{{band.name}: {{white: 4095}}}}` "
                f"to {description.path}."
            )
        whites[role] = white
    return whites


def _full_scale(band: Sensor) -> float | None:
    """Where the frames leave no doubt. 16-bit files often hold only 10, 12 or 14 bits."""
    if band.dtype == "float32":
        return 1 if band.span[1] <= 2 else None
    if band.dtype == "uint16":
        return 65535 if band.span[1] > 2**14 else None
    return 255 if band.dtype == "uint8" else None
