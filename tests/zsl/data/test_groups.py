"""Which photos belong together, and the folds that keep them so."""

from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

import zsl
from tests.helpers import cli, write_photo
from zsl.zero_shot.folds import Seen, make_folds


def survey(n_class=8, n_site=6, n_frame=4, seed=0):
    """A sequence of each class at each site. Its frames are alike, and say little of the class."""
    chance = np.random.default_rng(seed)
    rows = pd.MultiIndex.from_product(map(range, (n_class, n_site, n_frame)), names=["label", "site", "frame"])
    frame = rows.to_frame(index=False).eval("sequence = label * 100 + site")
    features = np.random.default_rng(0).normal(size=(n_class, 32))[frame.label] * 0.4
    features += chance.normal(size=(1000, 32))[frame.sequence] + chance.normal(0, 0.6, features.shape)
    return frame.assign(id=frame.index.astype(str), label="class " + frame.label.astype(str), embedding=list(features))


def groups(data, **options):
    found = zsl.check(data, **options)["groups"]
    return found["by"], found["column"], found["n_groups"]


@pytest.mark.parametrize("title", ["site", "Site", "SITE_ID", "locationID", "Camera site", "group", "event id"])
def test_the_coarsest_column_that_leaves_enough_groups_is_taken(title):
    by, column, n_groups = groups(survey().rename(columns={"site": title}))
    assert (by, n_groups) == ("column", 6) and column == title.lower().replace("_", " ")


def test_a_column_with_too_few_groups_or_with_whole_classes_is_passed_over():
    assert groups(survey(n_site=3)) == ("column", "sequence", 24)
    table = survey().drop(columns=["site", "sequence"]).assign(group=lambda frame: frame.label)
    assert zsl.check(table)["groups"] == {"by": None, "column": None, "n_groups": 0, "passed_over": "group"}


def test_any_column_may_be_named_and_a_wrong_one_is_refused():
    table = survey(n_site=2).rename(columns={"site": "Patient"})
    assert groups(table, group="patient") == ("column", "patient", 2)
    assert zsl.train(table, group="patient").metrics["generalized"]["seen"] < 0.7
    with pytest.raises(zsl.ZslError, match=r'no column "patent".* Did you mean "patient"'):
        zsl.check(table, group="patent")
    with pytest.raises(zsl.ZslError, match="no class has photos with two values"):
        zsl.check(table, group="label")


def test_the_estimate_is_that_of_new_sequences_also_where_only_their_likeness_tells():
    table, new = survey().drop(columns="site"), survey(n_site=60, n_frame=1, seed=1)
    grouped, blind = zsl.train(table), zsl.train(table.drop(columns="sequence"), workspace="blind")
    truth = grouped.evaluate(new)["accuracy"]
    assert all(abs(each.metrics["generalized"]["seen"] - truth) < 0.15 for each in (grouped, blind))
    assert 'each value of "sequence" (48 groups)' in grouped.report().read_text().replace("&#34;", '"')
    lost = [
        each.classify(new, top=1, unknown=0.05)["nearest_class"].is_valid().to_numpy().mean()
        for each in (grouped, blind)
    ]
    assert lost[0] < 0.1 and lost[1] > 0.3


def test_added_photos_keep_their_groups():
    table = survey()
    whole, added = (
        zsl.train(table),
        zsl.train(table[table.site < 3], workspace="parts").add(photos=table[table.site >= 3]),
    )
    assert (
        added.metrics["groups"] == whole.metrics["groups"]
        and added.metrics["validation"] == whole.metrics["validation"]
    )


def test_a_split_withholds_whole_groups():
    table = survey().drop(columns="site")
    origins = table.merge(zsl.train(table, split=["class 0"]).labels().to_pandas(), on="id").groupby("sequence").origin
    assert origins.nunique().max() == 1 and 6 < (origins.first() == "test").sum() < 24


@pytest.mark.parametrize(
    ("layout", "expected"),
    [
        ("{label}/site {site}/{frame}.png", ("folder", None, 6)),
        ("train/{label}/{label}-{site}/{frame}.png", ("folder", None, 12)),
        ("{label}/images/{site}-{frame}.png", (None, None, 0)),
        ("{label}/{site}-{frame}.png", (None, None, 0)),
    ],
)
def test_folders_below_a_class_are_groups(layout, expected):
    for row in survey(n_class=2, n_frame=2).to_dict("records"):
        write_photo(Path("photos", layout.format(**row)), 100, 0)
    assert groups("photos") == expected


def test_a_table_of_labels_gives_its_columns():
    table = survey(n_class=2, n_frame=2)
    table["file_name"] = [write_photo(f"photos/{id}.png", 100, 0).name for id in table.id]
    table[["file_name", "label", "site"]].to_csv("photos/metadata.csv", sep=";", index=False)
    assert groups("photos") == ("column", "site", 6) and 'each value of "site"' in cli("check", "photos").stdout


def test_bursts_go_by_exif_time(tiny_backbone):
    for row in survey(n_class=2, n_site=3).itertuples():
        exif, time = Image.Exif(), datetime(2026, 5, 1, 23, 59) + timedelta(hours=row.site, seconds=40 * row.frame)
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = f"{time:%Y:%m:%d %H:%M:%S}"
        with Image.open(write_photo(f"photos/{row.label}/{row.id}.jpg", 100, row.Index)) as photo:
            photo.copy().save(photo.filename, exif=exif)
    assert groups("photos") == ("time", None, 6)
    assert zsl.train("photos", backbone=tiny_backbone).metrics["groups"]["n_groups"] == 6


@given(st.integers(0, 1000), st.integers(2, 12), st.integers(2, 9))
def test_no_group_is_on_both_sides_of_a_fold(seed, n_class, n_site):
    chance = np.random.default_rng(seed)
    labels, sites = np.indices((n_class, n_site)).reshape(2, -1).repeat(chance.integers(1, 4, n_class * n_site), 1)
    folds = make_folds(Seen({}, torch.tensor(labels), torch.zeros(n_class, 1)), 5, seed, sites, is_grouped=True)
    for fold in folds:
        training, test = fold.training.numpy(), fold.test.numpy()
        assert set(labels[training]) == set(np.flatnonzero(~fold.held_out))
        is_excepted = len(set(sites[training])) == n_site  # There are fewer sites than folds.
        assert is_excepted or (len(test) and not set(sites[training]) & set(sites[test]))
    assert sum(len(set(sites[fold.training.numpy()])) < n_site for fold in folds) == min(5, n_site)


def test_near_copies_do_not_make_all_sites_one():
    table = survey()
    twins = table[(table.label == "class 0") & (table.frame == 0)].index
    table["embedding"] = [table.embedding[0] if row in twins else each for row, each in table.embedding.items()]
    assert zsl.train(table).metrics["generalized"]["seen"] > 0.2


def test_a_split_or_a_rejection_may_leave_one_group():
    table = survey(n_site=2).drop(columns="sequence")
    assert (
        zsl.train(table, group="site", split=["class 0"], workspace="split").metrics["groups"]["passed_over"] == "site"
    )
    left = zsl.train(table, group="site").add(labels=table[table.site == 1][["id"]].assign(label="reject"))
    assert left.metrics["groups"]["by"] is None and len(left.review()) == 32
