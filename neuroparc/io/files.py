"""What every reader shares: naming an input, opening it, and turning a library's failure into our own error."""

import json
import math
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path
from shlex import quote
from typing import Any, TypeAlias

from nibabel.filebasedimages import FileBasedImage
from zlib_ng import gzip_ng

from neuroparc.errors import InputError, NeuroparcError
from neuroparc.io.limits import require_within

AnyPath: TypeAlias = str | os.PathLike[str]
Source: TypeAlias = AnyPath | FileBasedImage
# In an installed wheel, atlases/ is inside the package; in a checkout, it is beside it.
SHIPPED = next(folder / "atlases" for folder in Path(__file__).parents[1:3] if (folder / "atlases").is_dir())
GZIPPED = (".gz", ".mgz")
_CIFTI_KINDS = "dconn|dtseries|dscalar|dlabel|pconn|ptseries|pscalar|plabel|dpconn|pdconn"
_IMAGE_ENDING = re.compile(rf"(\.({_CIFTI_KINDS}))?\.nii(\.gz)?$|\.mg[hz]$", re.IGNORECASE)
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_CONVERT = "Convert it with: "
# File endings -> what such a file is, and what to do with it.
_FOREIGN = {
    "xls[xmb]?|ods|numbers": ("a spreadsheet workbook", "If it holds a table, save that sheet as CSV or as text."),
    "mif|mih": ("an MRtrix3 image", _CONVERT + "mrconvert {old} {new}.nii.gz"),
    "nrrd|nhdr|mha|mhd": ("an NRRD or MetaImage volume", _CONVERT + "c3d {old} -o {new}.nii.gz"),
    "dcm|ima": ("a DICOM file", "Convert its folder with: dcm2niix -z y FOLDER"),
    "annot": ("a FreeSurfer surface annotation", "Make a volume of it with mri_aparc2aseg."),
    "tt": ("a DSI Studio tractogram", _CONVERT + "dsi_studio --action=exp --source={old} --output={new}.trk.gz"),
    "vtk|vtp|fib|dpy": (
        "a VTK or DIPY file of streamlines",
        _CONVERT + "trx_convert_tractogram {old} {new}.trx --reference IMAGE",
    ),
}


class Problems(InputError):
    """Several faults found at once. The text gives the first; `args` has them all."""

    def __str__(self) -> str:
        more = len(self.args) - 1
        return self.args[0] + (f" ({more} more found; `neuroparc inspect` lists them all.)" if more else "")


def refuse(problems: Sequence[str]) -> None:
    if problems:
        raise Problems(*problems)


@contextmanager
def collecting(problems: list[str]) -> Iterator[None]:
    """Note an input error and carry on after the block."""
    try:
        yield
    except InputError as error:
        problems.extend(error.args)


def path_of(source: Source) -> Path | None:
    """The file behind an input; None for an image made in memory."""
    name = source.get_filename() if isinstance(source, FileBasedImage) else source
    return None if name is None else Path(name)


def name_of(source: Source) -> str:
    return str(path_of(source) or "the image in memory")


def companion(path: Path, ending: str) -> Path:
    """The file of the same stem as an image, such as its .json sidecar."""
    return path.with_name(_IMAGE_ENDING.sub("", path.name) + ending)


def beside(source: Source, ending: str) -> Path | None:
    """An image's companion, if it has one."""
    path = path_of(source)
    return found if path and os.path.isfile(found := companion(path, ending)) else None


@contextmanager
def parsing(name: object, kind: str, fix: str = "Copy or export it again.") -> Iterator[None]:
    """Report any failure in the block as a fault of that file: parsers raise almost anything on damaged bytes."""
    try:
        yield
    except NeuroparcError:
        raise
    except FileNotFoundError:
        raise InputError(f"{name}: there is no such file. Check the path.") from None
    except PermissionError:
        raise InputError(f"{name}: you are not allowed to read it. Check its permissions.") from None
    except IsADirectoryError:
        raise InputError(f"{name}: this is a folder, but {kind} is needed. Name the file itself.") from None
    except Exception as error:
        detail = " ".join(str(error).split())[:160] or type(error).__name__
        raise InputError(f"{name}: it is truncated, corrupt or not {kind} ({detail}). {fix}") from error


def open_bytes(path: Path) -> BufferedIOBase:
    return gzip_ng.open(path) if path.suffix.lower() in GZIPPED else path.open("rb")


def refuse_foreign(path: AnyPath) -> None:
    """Refuse a file whose name shows a format that is not read, and say how to convert it."""
    name = Path(path).name
    for endings, (kind, fix) in _FOREIGN.items():
        if found := re.fullmatch(rf"(.+)\.({endings})(\.gz)?", name, re.IGNORECASE):
            old, new = quote(str(path)), quote(str(Path(path).with_name(found[1])))
            raise InputError(f"{path}: this is {kind}, which is not read. {fix.format(old=old, new=new)}")


def read_text(path: AnyPath) -> str:
    """A text file in any encoding that editors and spreadsheets save, with \\n between its lines."""
    from charset_normalizer import from_bytes

    refuse_foreign(path)
    with parsing(path, "text", "Save it as UTF-8 text (in a spreadsheet, as 'CSV UTF-8')."):
        require_within(path, os.path.getsize(path), "bytes of text")
        # Lists of names are too short for the library's ranking, so the first encoding that decodes is taken.
        fits = from_bytes(
            Path(path).read_bytes(), cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
        )
        if not fits:
            raise ValueError("it is not in UTF-8, UTF-16 or Windows-1252")
        return re.sub(r"\r\n?", "\n", str(min(fits, key=lambda fit: fit.encoding == "cp1252")))


def read_json(path: AnyPath) -> Any:
    with parsing(path, "JSON"):
        require_within(path, os.path.getsize(path), "bytes of text")
        return json.loads(Path(path).read_bytes())


def write_json(path: Path, content: Any) -> None:
    """Write strict JSON, with null for NaN and infinity. For use inside a staged folder."""
    strict = json.loads(json.dumps(content, default=lambda x: x.tolist()), parse_constant=lambda _: None)
    path.write_text(json.dumps(strict, indent=2) + "\n", encoding="utf-8")
