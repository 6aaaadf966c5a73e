"""HTML pages from the templates beside this file. Every value is escaped, and a page may load nothing."""

from collections.abc import Iterator
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from neuroparc.views.wording import NOTICE, number

_TEMPLATES = Environment(
    loader=PackageLoader("neuroparc.views"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["number"] = lambda value, digits=0: number(value, digits) or "–"
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}


def render(template: str, **values: Any) -> Iterator[str]:
    """The page in pieces, so that one of 50,000 rows is never whole in memory."""
    return _TEMPLATES.get_template(template).generate(notice=NOTICE, **values)
