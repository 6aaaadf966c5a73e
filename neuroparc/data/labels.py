"""Names and colours for label values."""

import colorsys
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, count

MAX_LABEL = 2**24  # the last whole number that the float32 of CIFTI and of most viewers holds exactly
# First Okabe and Ito's colours, which stay apart under the common kinds of colour blindness; then nine unlike them.
_PALETTE: tuple[str, ...] = ("#e69f00", "#56b4e9", "#009e73", "#f0e442", "#0072b2", "#d55e00", "#cc79a7")
_PALETTE += ("#7b3294", "#a6e22e", "#8c510a", "#ff1f8f", "#80ffdd", "#a50f15", "#c2a5ff", "#5f7000", "#ffd8b1")
_STRIDES = (0.618034, 0.414214, 0.732051)  # irrational, so that hue, saturation and brightness never repeat


@dataclass(frozen=True)
class Label:
    """One row of a label table. The background, value 0, has no row."""

    index: int
    name: str
    color: str  # "#rrggbb"


def _color(number: int) -> str:
    if 1 <= number <= len(_PALETTE):
        return _PALETTE[number - 1]
    hue, saturation, brightness = (number * stride % 1 for stride in _STRIDES)
    channels = colorsys.hsv_to_rgb(hue, 0.5 + saturation / 2, 0.6 + 0.4 * brightness)
    return "#" + "".join(f"{round(255 * channel):02x}" for channel in channels)


def rgb(label: Label) -> tuple[int, ...]:
    """Red, green and blue from 0 to 255."""
    return tuple(bytes.fromhex(label.color[1:]))


def label_table(values: Iterable[int], names: tuple[Label, ...] = ()) -> tuple[Label, ...]:
    """One row for each non-zero value, ascending, with the name and colour that `names` gives it, if any.

    A default colour follows from the value, unless another row has it. A name used twice gains its value,
    because Workbench merges labels that share a name.
    """
    given = {label.index: label for label in names}
    rows = [given.get(value, Label(value, "", "")) for value in sorted({int(v) for v in values} - {0})]
    uses, taken, table = Counter(row.name for row in rows), {row.color for row in rows}, []
    for row in rows:
        name = row.name if row.name and uses[row.name] == 1 else f"{row.name or 'label'}-{row.index}"
        name = "structure" if len(rows) == 1 and not row.name else name
        candidates = map(_color, chain([row.index], count(MAX_LABEL + row.index)))
        color = row.color or next(c for c in candidates if c not in taken)
        taken.add(color)
        table.append(Label(row.index, name, color))
    return tuple(table)
