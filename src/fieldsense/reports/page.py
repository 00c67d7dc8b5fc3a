"""Self-contained HTML pages. A task's template extends `page.html` and uses the macros in `parts.html`."""

import base64
import io

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from fieldsense.formats.outputs import MARK
from fieldsense.metrics.evaluation import SYNTHETIC
from fieldsense.reports.pictures import Picture
from fieldsense.reports.tables import percent

_LONGEST_SIDE = 480


def render_page(template: str, *, title: str, subtitle: str, synthetic: bool, **content: object) -> str:
    environment = Environment(
        loader=PackageLoader("fieldsense.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["percent"] = percent
    banner = SYNTHETIC if synthetic else ""
    return environment.get_template(template).render(
        mark=MARK, title=title, subtitle=subtitle, banner=banner, **content
    )


def data_uri(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def thumbnail(picture: Picture, exact: bool = False) -> str:
    """A picture as a data URI, shrunk if it is big. `exact` keeps the colours of a map unmixed."""
    image, file = Image.fromarray(picture), io.BytesIO()
    kind, resample = ("png", Image.Resampling.NEAREST) if exact else ("jpeg", Image.Resampling.BILINEAR)
    image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE), resample, reducing_gap=None)
    image.save(file, kind, quality=85)
    return data_uri(file.getvalue(), kind)
