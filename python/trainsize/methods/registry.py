"""The methods, by the name that `estimate` takes."""

from trainsize.methods import disjoint, eiv, learning_curve
from trainsize.methods.base import Method

METHODS: dict[str, Method] = {
    method.name: method for method in [disjoint.METHOD, eiv.METHOD, learning_curve.METHOD]
}
