"""Tables that group targets into zones: those in atlases/, or a user's."""

from __future__ import annotations

import os
import re
from pathlib import Path

from neuroparc.data.targets import listing
from neuroparc.data.zones import LATERALITIES, ZoneRow, ZoneTable
from neuroparc.errors import InputError
from neuroparc.io.files import SHIPPED, AnyPath
from neuroparc.io.tables import Record, read_table

ATLASES = ("destrieux", "desikan", "schaefer", "hcp-mmp", "vim")


def atlas_path(name: str) -> Path:
    return SHIPPED / f"{name}.tsv"


def read_zones(source: AnyPath) -> ZoneTable:
    """One of `ATLASES` by name, or a table with the columns that atlases/README.md describes."""
    name = re.sub(r"[\s_]", "-", str(source).casefold())
    shipped = name in ATLASES and not os.path.isfile(source)
    if not shipped and not os.path.exists(source):
        raise InputError(f"--zones {source}: there is no such file. Give a table, or one of: {', '.join(ATLASES)}.")
    records = read_table(atlas_path(name) if shipped else source, required=("name", "zone"))
    spellings: dict[str, str] = {}  # "Motor" and "motor" are one zone
    rows = tuple(_row(record, spellings, "ipsilateral" if shipped else "both") for record in records)
    meetings = {record.optional("meeting") for record in records} - {""}
    zones = {row.zone for row in rows} - {""}
    if meetings and (len(meetings) > 1 or len(zones) != 2):
        raise InputError(
            f"{source}: its meeting column names the one structure where two zones meet, but it has "
            f"{listing(sorted(meetings))} for the zones {listing(sorted(zones))}. "
            "Keep exactly two zones and one such name, or remove the column."
        )
    return ZoneTable(name if shipped else Path(source).name, rows, shipped, "".join(meetings))


def _row(record: Record, spellings: dict[str, str], usual_laterality: str) -> ZoneRow:
    zone = " ".join(record.optional("zone").split())
    laterality = record.optional("laterality").casefold() or usual_laterality
    if not record["name"]:
        raise InputError(f"{record.where}: a target has no name. Name it, or remove the row.")
    if laterality not in LATERALITIES:
        raise InputError(f"{record.where}: the laterality is {laterality!r}. Write one of: {', '.join(LATERALITIES)}.")
    return ZoneRow(
        name=record["name"],
        zone=spellings.setdefault(zone.casefold(), zone),
        color=record.color(),
        codes={record.whole(side): side for side in ("left", "right") if record.optional(side)},
        laterality=laterality,
        optional=record.optional("optional").casefold() not in ("", "no", "false", "0"),
    )
