import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from neuroparc.data.labels import Label
from neuroparc.errors import InputError
from neuroparc.io.series import read_confounds
from neuroparc.io.tables import read_label_names, read_table, read_targets, write_table

TARGETS = "name\tzone\tx\ty\tz\n007\tmotor\t-1.5\t2\t3\nS1\tn/a\t4\t5\t6.25\n"
AS_SAVED = {
    "commas": lambda text: text.replace("\t", ","),
    "commas and spaces": lambda text: text.replace("\t", " , "),
    "semicolons and decimal commas": lambda text: text.replace("\t", ";").replace(".", ","),
    "aligned with spaces": lambda text: text.replace("\t", "    "),
    "byte-order mark": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "header case": lambda text: text.replace("name\tzone\tx", " Name\tZONE\tX"),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n\t\t\n\n"),
    "title": lambda text: "Target name list, 2024\t\t\n\n" + text,
    "title like a column": lambda text: "Name\t\t\t\t\n" + text,
    "comments": lambda text: "# name of each target\n" + text + "# end\n",
    "quotes": lambda text: '"' + text.replace("\t", '"\t"').replace("\n", '"\n"')[:-1],
    "empty columns": lambda text: "".join(f"\t{line}\t\t\n" for line in text.splitlines()),
    "fenced": lambda text: f"```tsv\n{text}```\n",
    "repeated header": lambda text: text + text.splitlines()[0],
    "typographic minus": lambda text: text.replace("-", "\N{MINUS SIGN}"),
}


@pytest.fixture
def saved(tmp_path):
    def write(text):
        (tmp_path / "t.tsv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / "t.tsv"

    return write


@pytest.mark.parametrize("change", AS_SAVED)
def test_a_table_reads_the_same_however_it_was_saved(saved, change):
    targets = read_targets(saved(AS_SAVED[change](TARGETS)))
    assert (targets.names, targets.zones) == (("007", "S1"), ("motor", ""))
    assert targets.xyz.tolist() == [[-1.5, 2, 3], [4, 5, 6.25]]


def test_a_zone_is_the_same_in_any_letter_case(saved):
    assert read_targets(saved("name,zone\na,Motor\nb,motor\nc,N/A\n")).zones == ("Motor", "Motor", "")


def test_a_target_list_loses_folders_and_extensions(saved):
    assert read_targets(saved("rois/M1.nii.gz\n\nC:\\rois\\S 1.nii\nV1\n")).names == ("M1", "S 1", "V1")
    assert read_targets(saved("Name\nleft M1\nS1, hand\n")).names == ("left M1", "S1, hand")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("left/M1\nright/M1\n", "more than one target is called M1"),
        ("label,zone\na,b\n", "header row that has name"),
        ("name,zone\n", "no rows"),
        ("name\na\0\n", "line 2: it holds the control character"),
        ("name,zone\n#1,a\n", "line 2: '#1' could be a name or a comment"),
        ("name,zone,Zone\na,b,c\n", "line 1: the column zone appears twice"),
        ("name,x,y,z\na,1,5,2,3\n", "line 2: it has 5 cells"),
        ("name,x,y,z\na,1,2,3\n\nb,1,,3\n", "line 4: x, y or z is missing"),
        ("name,x,y,z\na,1,2,left\n", "line 2: z is 'left'"),
        ("name,zone\n,b\n", "line 2: a target has no name"),
        ('name,zone\na,"b\nc,d\n', "Close its quotation mark"),
        (b"name\n\x81\n", "Save it as UTF-8"),
    ],
)
def test_a_faulty_target_table_names_the_cause(saved, text, message):
    with pytest.raises(InputError, match=rf"t\.tsv.*{message}"):
        read_targets(saved(text))


def test_label_names_from_bids_and_freesurfer_tables(saved):
    expected = (Label(3, "Vim", "#ff0080"), Label(8103, "VPL", "#000a00"))
    assert read_label_names(saved("Colour;Index;Name\n#000A00;8103.0;VPL\nn/a;0;none\n#ff0080;3;Vim\n")) == expected
    assert read_label_names(saved("#No. Label Name: R G B A\n3  Vim  255 0 128 0\n8103 VPL 0 10 0 0\n")) == expected


@pytest.mark.parametrize(
    ("row", "message"),
    [("1;b;", "listed twice"), ("1.000;b;", "digits only"), ("2.5;b;", "whole number"), ("2;b;red", "#rrggbb")],
)
def test_a_faulty_label_table_names_the_line(saved, row, message):
    with pytest.raises(InputError, match=f"line 3: .*{message}"):
        read_label_names(saved(f"index;name;color\n1;a;\n{row}\n"))


def test_written_cells(tmp_path):
    write_table(
        tmp_path / "t.tsv", [{"a": "=1+1", "b": np.float32(-0.1), "c": np.nan}, {"a": "007", "b": 10**9, "d": True}]
    )
    assert (tmp_path / "t.tsv").read_text() == "a\tb\tc\td\n'=1+1\t-0.1\tn/a\tn/a\n007\t1000000000\tn/a\ttrue\n"


@given(st.lists(st.text("a1 '\"=+-@,;\t#é", min_size=1).filter(lambda text: text == text.strip()), min_size=1))
def test_text_survives_a_round_trip(tmp_path_factory, names):
    path = tmp_path_factory.mktemp("table") / "t.tsv"
    write_table(path, [{"index": number, "name": name} for number, name in enumerate(names)])
    assert [record["name"] for record in read_table(path, ("name",))] == names


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["é", "MSàMb", "Núñez", "Søren", "b\N{RIGHT SINGLE QUOTATION MARK}s €", "~{ab~}"])
def test_short_text_is_decoded_rightly(saved, encoding, name):
    assert read_targets(saved(f"name\r\n{name}\r\n".encode(encoding))).names == (name,)


@pytest.mark.parametrize("footer", ["Total\t\t2.5\t7\t9.25", "\tGrand total", "TOTAL: 2"])
def test_a_closing_total_is_no_target(saved, footer):
    assert read_targets(saved(TARGETS + footer)).names == ("007", "S1")


@pytest.mark.parametrize(
    "text",
    [
        "# the index and name of each node\n0 ??? Unknown 0 0 0 0\n3 L.V Vim 255 0 128 255\n"
        "3 L.V Vim-Proper 255 0 128 255\n81 L.P VPL 0 10 0 255\n",
        '0 0 0 0 0 0 0 "Clear Label"\n3 255 0 128 1 1 1 "Vim"\n81 0 10 0 0.5 1 1 "VPL"\n',
        "3 1.00000 0 0.5 Vim\n81 0 0.04 0 VPL\n",
        "Vim\n3 255 0 128 255\nVPL\n81 0 10 0 255\n",
        "V Vim 3\nP VPL 81\n",
        "3 Vim 2001\n81 VPL 2002\n",
        "3\tVim  # ventral intermediate\n81\tVPL\n",
        "index\tlabel\tnetwork_label\n3\tVim\tn/a\n81\tVPL\tn/a\n",
        "# index\tname\tabbreviation\n3\tVim\tV\n81\tVPL\tP\n",
        "label,name\n3,Vim\n8.1E+01,VPL\n",
        "id,label,hemisphere,structure\n3,Vim,L,subcortex\n81,VPL,L,subcortex\n",
    ],
)
def test_the_name_tables_that_come_with_atlases(saved, text):
    assert [(label.index, label.name) for label in read_label_names(saved(text))] == [(3, "Vim"), (81, "VPL")]


def test_a_side_column_tells_equal_names_apart(saved):
    labels = read_label_names(saved("index,name,hemisphere\n1,insula,L\n2,insula,R\n3,pons,B\n"))
    assert [label.name for label in labels] == ["L insula", "R insula", "pons"]


def test_confounds_are_found_under_a_title_and_beside_remarks(saved):
    text = "Run 1, motion\n\ntrans_x\tcsf\tremarks\n0.5\t12\tchecked\n-1\t13\t\n"
    assert read_confounds(saved(text)).tolist() == [[0.5, 12], [-1, 13]]


def test_a_workbook_is_called_one(tmp_path):
    with pytest.raises(InputError, match=r"cohort\.xlsx: this is a spreadsheet workbook.*CSV"):
        read_table(tmp_path / "cohort.xlsx", ("subject",))
