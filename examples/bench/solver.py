"""A solver of your own is any scikit-learn classifier of trials shaped (trials, channels, times)."""

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler


def log_power(trials):
    return np.log(trials.var(axis=2))


logistic = make_pipeline(FunctionTransformer(log_power), StandardScaler(), LogisticRegression())
