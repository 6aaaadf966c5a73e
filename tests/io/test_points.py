import json

import numpy as np
import pytest

from neuroparc import InputError
from neuroparc.io.points import MAX_POINTS, read_points

FCSV = "# Markups fiducial file version = 5.4\n# CoordinateSystem = {}\n" + (
    "# columns = id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID\n"
    '1,{},2,0,0,0,1,1,1,0,L0,"deep, left",,2,0\n2,0,0,0,0,0,0,1,1,1,0,unplaced,,,0,0\n'
)


def markups(position, **keys):
    points = [{"label": "L0", "position": position}, {"label": "later", "position": "", "positionStatus": "undefined"}]
    return json.dumps({"markups": [{"type": "Fiducial", "controlPoints": points, **keys}]})


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("p.tsv", "name\tx\ty\tz\nL0\t-14.5\t-18\t2\n"),
        ("p.csv", "Contacts\n\nZ;Y;X;Name\n2;-18;-14,5;L0\n"),
        ("p.csv", "label,l,p,s,defined\nL0,14.5,18,2,1\nunplaced,0,0,0,0\n"),
        ("p.csv", "label,r,a,s\nL0,-14.5,-18,2\n"),
        ("p.csv", "Name,X (mm),Y (mm),Z (mm)\nL0,-14.5,-18,2\n"),
        ("p.fcsv", FCSV.format("LPS", "14.5,18")),
        ("p.fcsv", FCSV.format("1", "14.5,18")),
        ("p.fcsv", FCSV.format("RAS", "-14.5,-18")),
        ("p.csv", FCSV.format("LPS", "14.5,18")),
        ("p.fcsv", FCSV.format("0", "-14.5,-18")),
        ("p.mrk.json", markups([14.5, 18, 2], coordinateSystem="LPS")),
        ("p.mrk.json", markups([-14500, -18000, 2000], coordinateSystem="RAS", coordinateUnits="um")),
    ],
)
def test_every_format_gives_the_same_ras_point(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    points = read_points(tmp_path / name)
    assert points.names == ("L0",)
    np.testing.assert_allclose(points.xyz, [[-14.5, -18, 2]])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("p.mrk.json", markups([1, 2, 3]), "not stated"),
        ("p.fcsv", FCSV.format("2", "1,2"), "coordinate system is 2"),
        ("p.json", "[]", "not a list of points"),
        ("p.csv", "name,x,y,z\na,1,2,3\na,1,2,4\n", "line 3: two different points"),
        ("p.csv", "name,x,y,z\na,1,,3\n", "no position"),
        ("p.csv", "name,x,y,z\n,1,2,3\n", "no name"),
        ("p.csv", "x,y,z\n1,2,3\n", "no column names the points"),
        ("p.csv", "a,1,2,3\n", "Add a header"),
        ("p.csv", "name,x,y,z\n" + "".join(f"p{n},1,2,3\n" for n in range(MAX_POINTS + 1)), "limit"),
    ],
    ids=lambda value: value[:20],
)
def test_unclear_points_are_refused(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        read_points(tmp_path / name)
