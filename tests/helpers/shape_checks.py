"""Checks the library's shape annotations on every call that the tests make.

A general type checker would also refuse a NumPy array where JAX's is annotated, though
JAX takes both. This one checks axes and kinds of numbers alone.
"""

import functools
import inspect
from typing import Any

from jaxtyping import AbstractArray


def check_shapes(function):
    """A `typechecker` for jaxtyping, which gives equal names equal sizes."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def checked(*args, **kwargs):
        for name, value in signature.bind(*args, **kwargs).arguments.items():
            _check(name, value, signature.parameters[name].annotation)
        result = function(*args, **kwargs)
        _check("the result", result, signature.return_annotation)
        if type(result) is signature.return_annotation and isinstance(result, tuple):
            for name, annotation in inspect.get_annotations(type(result)).items():
                _check(name, getattr(result, name), annotation)
        return result

    return checked


def _check(name, value, annotation):
    is_array = inspect.isclass(annotation) and issubclass(annotation, AbstractArray)
    if is_array and not isinstance(value, annotation.dtype[Any, annotation.dim_str]):
        raise TypeError(f"{name} is not {annotation.__name__}")
