from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import zsl


def test_it_gives_the_answers_of_train_and_writes_nothing(blurred):
    world, _ = blurred
    rows = np.random.default_rng(0).permutation(np.flatnonzero(world.labels >= 10))
    estimator = zsl.ZeroShotClassifier(attributes=world.sheet)
    estimator.fit(world.features[rows], np.array(world.names)[world.labels[rows]])
    assert estimator.classes_.tolist() == world.names and not any(Path().iterdir())
    model = zsl.train(world.write_table("seen.parquet", np.sort(rows)), attributes=world.sheet)
    answers = model.classify(world.features, top=1)
    assert estimator.predict(world.features).tolist() == answers["class_name"].to_pylist()
    np.testing.assert_allclose(estimator.predict_proba(world.features).max(1), answers["probability"], atol=1e-4)


def test_it_works_with_clone_pipelines_and_cross_validation(shared_world):
    estimator = zsl.ZeroShotClassifier(pd.read_csv(shared_world.sheet), seed=3)
    assert clone(estimator).seed == 3
    labels = [shared_world.names[label].lower() for label in shared_world.labels]
    assert cross_val_score(make_pipeline(StandardScaler(), estimator), shared_world.features, labels, cv=2).min() > 0.8
    with pytest.raises(NotFittedError):
        estimator.predict(shared_world.features)


def test_labels_may_be_numbers(shared_world):
    sheet, seen = pd.read_csv(shared_world.sheet).assign(**{"class": range(30)}), shared_world.labels < 24
    estimator = zsl.ZeroShotClassifier(sheet).fit(shared_world.features[seen], shared_world.labels[seen])
    assert estimator.classes_.tolist() == list(range(30))
    assert estimator.score(shared_world.features[~seen], shared_world.labels[~seen]) > 0.5
    assert zsl.ZeroShotClassifier().fit(shared_world.features[seen], shared_world.labels[seen]).classes_[-1] == 23


def test_on_cub_it_gives_the_answers_of_train(cub):
    table = pq.read_table(cub / "dinov2-small.parquet").to_pandas()[:2000:4]
    seen = table[table.label.isin((cub / "splits/proposed/trainvalclasses.txt").read_text().split())]
    features = np.stack(table.embedding)
    estimator = zsl.ZeroShotClassifier(cub / "attributes.csv").fit(np.stack(seen.embedding), seen.label)
    answers = zsl.train(seen, attributes=cub / "attributes.csv").classify(features, top=1, unknown=0)
    assert estimator.predict(features).tolist() == answers["class_name"].to_pylist()
