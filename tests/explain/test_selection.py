import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import mbt


def planted(rows=180):
    """Only features 2 and 5 say anything of the class."""
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((rows, 8)), np.arange(rows) % 3
    X[:, 2] += 6 * (y == 1)
    X[:, 5] += 6 * (y == 2)
    return X, y


def test_the_papers_models_find_the_planted_features():
    X, y = planted()
    selector = mbt.ShapSelector(top=1, rows=40, background=20).fit(
        pd.DataFrame(X, columns=list("abcdefgh")), y
    )
    assert selector.get_feature_names_out().tolist() == ["c", "f"]
    assert [each.shape for each in selector.importances_] == [(8, 3), (8, 3)]


def test_the_selection_is_a_union_over_classes_and_an_intersection_over_models():
    X, y = planted()
    selector = mbt.ShapSelector([SVC(), RidgeClassifier()], top=3, rows=20, background=10).fit(X, y)
    svm, ridge = ({j for column in each.T for j in np.argsort(column)[-3:]} for each in selector.importances_)
    assert svm != ridge
    assert set(selector.get_support(indices=True)) == svm & ridge


def test_it_selects_inside_a_cross_validation():
    X, y = planted()
    selector = mbt.ShapSelector(KNeighborsClassifier(), top=1, rows=30, background=15)
    assert cross_val_score(make_pipeline(selector, KNeighborsClassifier()), X, y, cv=3).min() > 0.95


@pytest.mark.parametrize(("options", "classes"), [({"top": 0}, 3), ({"estimators": []}, 3), ({}, 1)])
def test_wrong_calls(options, classes):
    X, y = planted()
    with pytest.raises(mbt.InputError):
        mbt.ShapSelector(**options).fit(X, y % classes)
