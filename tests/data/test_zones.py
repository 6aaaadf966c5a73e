import pytest

from neuroparc import InputError
from neuroparc.io.zones import ATLASES, read_zones


@pytest.mark.parametrize(
    ("atlas", "target", "expected"),
    [
        ("destrieux", "11129_1", ("motor", "left")),
        ("destrieux", "12128", ("sensory", "right")),
        ("destrieux", "ctx_lh_G_precentral", ("motor", None)),
        ("destrieux", "ctx_rh_G&S_paracentral.nii.gz", ("motor", None)),
        ("destrieux", "lh.S_precentral-inf-part", ("premotor", None)),
        ("destrieux", "11142", ("", "left")),
        ("destrieux", "1024", None),
        ("Desikan", "label-2022", ("sensory", "right")),
        ("desikan", "ctx-lh-precuneus", ("parietal", None)),
        ("desikan", "Left-Cuneus_3", ("occipital", None)),
        ("desikan", "wm-lh-precentral", None),
        ("vim", "ctx-rh-precentral", ("precentral", None)),
        ("vim", "seeds_to_11129_1.nii.gz", ("precentral", "left")),
        ("vim", "47", ("cerebellum", "right")),
        ("vim", "Left-Cerebellum-White-Matter", ("cerebellum", None)),
        ("vim", "ctx_lh_S_precentral-inf-part", None),
        ("vim", "dentate_gyrus", None),
        ("HCP_MMP", "L_4_ROI", ("motor", None)),
        ("hcp-mmp", "R_1", ("sensory", None)),
        ("hcp-mmp", "L_p9-46v_ROI", ("prefrontal", None)),
        ("hcp-mmp", "4", None),
        ("schaefer", "7Networks_LH_SomMot_12", ("sensorimotor", None)),
        ("schaefer", "7Networks_LH_Vis_1", ("occipital", None)),
        ("schaefer", "17Networks_LH_SomMotB_Aud_1", ("temporal", None)),
        ("schaefer", "7Networks_RH_Default_PFCdPFCm_4", ("prefrontal", None)),
        ("schaefer", "7Networks_LH_SalVentAttn_FrOperIns_1", ("", None)),
    ],
)
def test_targets_are_recognised_as_their_tools_name_them(atlas, target, expected):
    row, side = read_zones(atlas).find(target)
    assert (row and (row.zone, side)) == expected


@pytest.mark.parametrize("atlas", [name for name in ATLASES if name != "vim"])
def test_a_shipped_table_runs_from_front_to_back_in_distinct_colours_and_is_unambiguous(atlas):
    table = read_zones(atlas)
    assert [table.labels[i].name for i in (0, 1, -3, -2)] == ["prefrontal", "premotor", "parietal", "occipital"]
    assert len({label.color for label in table.labels}) == len(table.labels)
    assert all(table.find(f"lh_{row.name.replace('*', 'x')}")[0].zone == row.zone for row in table.rows)


def test_the_tables_cover_their_atlases():
    for atlas, first, count in (("destrieux", 11101, 75), ("desikan", 1001, 35)):
        codes = sorted(code for row in read_zones(atlas).rows for code in row.codes)
        assert codes == [first + side + i for side in (0, 1000) for i in range(count)]
    assert len({row.name for row in read_zones("hcp-mmp").rows}) == 180


def test_every_schaefer_target_of_the_tracked_cohort_is_known(shared):
    names = [row.name for row in read_zones(shared / "tracked/targets.tsv").rows if "Networks" in row.name]
    assert len(names) == 100 and all(row for row, _ in map(read_zones("schaefer").find, names))


def test_a_users_table_as_a_spreadsheet_saves_it(tmp_path):
    text = "My zones\r\nName;Zone;Colour\r\n\r\nM1_left;Hand;#FF0000\r\nM1_right;other;\r\n4;hand;\r\nV*;eye;\r\n"
    (tmp_path / "z.csv").write_text(text, encoding="utf-8-sig")
    table = read_zones(tmp_path / "z.csv")
    assert [label.name for label in table.labels] == ["Hand", "other", "eye"] and table.labels[0].color == "#ff0000"
    assert [table.find(name)[0].zone for name in ("M1_left", "m1_RIGHT", "4", "v2")] == ["Hand", "other", "Hand", "eye"]
    with pytest.raises(InputError, match="fits rows in Hand, other"):
        table.find("M1")
    with pytest.raises(InputError, match="one of: destrieux"):
        read_zones("destreux")
