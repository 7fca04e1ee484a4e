"""scikit-learn estimators around :func:`fastbp.fit`."""

from .._extras import needing

with needing("sklearn"):
    from ._classifier import MLPClassifier
    from ._regressor import MLPRegressor

__all__ = ["MLPClassifier", "MLPRegressor"]
