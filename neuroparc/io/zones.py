"""Tables that group targets into zones: those in atlases/, or a user's."""

from __future__ import annotations

import os
import re
from pathlib import Path

from neuroparc.data.zones import ZoneRow, ZoneTable
from neuroparc.errors import InputError
from neuroparc.io.files import AnyPath
from neuroparc.io.tables import read_table

ATLASES = ("destrieux", "desikan", "schaefer", "hcp-mmp")


def atlas_path(name: str) -> Path:
    """In an installed wheel, atlases/ is inside the package; in a checkout, it is beside it."""
    package = Path(__file__).parents[1]
    return (package if (package / "atlases").is_dir() else package.parent) / "atlases" / f"{name}.tsv"


def read_zones(source: AnyPath) -> ZoneTable:
    """One of `ATLASES` by name, or a table with `name`, `zone` and optionally `color` and the codes `left`, `right`."""
    name = re.sub(r"[\s_]", "-", str(source).casefold())
    shipped = name in ATLASES and not os.path.isfile(source)
    if not shipped and not os.path.exists(source):
        raise InputError(f"--zones {source}: there is no such file. Give a table, or one of: {', '.join(ATLASES)}.")
    rows, zones = [], dict[str, str]()
    for record in read_table(atlas_path(name) if shipped else source, required=("name", "zone")):
        zone, color = " ".join(record.optional("zone").split()), record.optional("color").lower().removeprefix("#")
        if not record["name"]:
            raise InputError(f"{record.where}: a target has no name. Name it, or remove the row.")
        if color and not re.fullmatch("[0-9a-f]{6}", color):
            raise InputError(f"{record.where}: the colour {record['color']!r} is not understood. Write it as #rrggbb.")
        codes = {record.whole(side): side for side in ("left", "right") if record.optional(side)}
        rows.append(ZoneRow(record["name"], zones.setdefault(zone.casefold(), zone), color and f"#{color}", codes))
    return ZoneTable(name if shipped else str(source), tuple(rows), shipped)
