"""Which adapter knows which estimator."""

from dataclasses import replace
from importlib import import_module
from typing import Any

from taut.tuning.regularizer import Regularizer

_ADAPTERS = {
    "bayes": "MultinomialNB ComplementNB BernoulliNB CategoricalNB OpenCategoricalNB GaussianNB",
    "boosting": "GradientBoostingClassifier GradientBoostingRegressor HistGradientBoostingClassifier "
    "HistGradientBoostingRegressor LGBMClassifier LGBMRegressor XGBClassifier XGBRegressor",
    "forests": "RandomForestClassifier RandomForestRegressor ExtraTreesClassifier ExtraTreesRegressor",
    "linear": "Ridge RidgeClassifier Lasso ElasticNet LogisticRegression PoissonRegressor GammaRegressor "
    "TweedieRegressor HuberRegressor SGDClassifier SGDRegressor MLPClassifier MLPRegressor LinearSVR",
    "neighbours": "KNeighborsClassifier KNeighborsRegressor",
    "penalized": "PenalizedRegressor PenalizedClassifier PenalizedCox",
    "svm": "SVC LinearSVC",
    "svr": "SVR",
    "trees": "DecisionTreeClassifier DecisionTreeRegressor ExtraTreeClassifier ExtraTreeRegressor",
}
_ADAPTER_OF = {name: adapter for adapter, names in _ADAPTERS.items() for name in names.split()}
_LIBRARIES = ("sklearn", "lightgbm", "xgboost", "taut")

# Names that mean the same in every library, and whether a larger value is the simpler model.
LARGER_IS_SIMPLER = {
    **dict.fromkeys(["alpha", "reg_alpha", "reg_lambda", "reg_param", "shrinkage", "n_neighbors"], True),
    **dict.fromkeys(["ccp_alpha", "min_samples_leaf", "min_samples_split", "shrink_threshold"], True),
    **dict.fromkeys(["C", "degree", "n_knots", "n_components", "k", "max_depth", "n_estimators"], False),
}


def regularizers_of(model: Any) -> list[Regularizer]:
    """What is known of `model`'s regularizers, with the default first."""
    if hasattr(model, "regularizers"):
        return list(model.regularizers())
    for kind in type(model).__mro__:
        if kind.__name__ in _ADAPTER_OF and kind.__module__.partition(".")[0] in _LIBRARIES:
            found = import_module(f"taut.tuning.{_ADAPTER_OF[kind.__name__]}").regularizers(model)
            if kind is type(model):
                return found
            # A subclass may fit or predict in its own way, and may fix some of the parameters.
            return [
                replace(one, shortcut=None, resume=None) for one in found if one.name in model.get_params()
            ]
    return []
