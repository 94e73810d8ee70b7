"""The Gaussian kernels for a stack of models that each have their own data.

`data` is (sets, columns, rows), and `sets` (models,) says which each model explains.
"""

from typing import Any

from markovia.core.jit import lean_kernel
from markovia.core.types import Floats, Ints
from markovia.emissions.gaussian import kernels


@lean_kernel
def independent_densities(
    dtype: Any, data: Floats, sets: Ints, terms: Floats, logs: Floats
) -> None:
    for model in range(len(sets)):
        kernels.independent_densities(dtype, data[sets[model]], terms[model], logs[model])


@lean_kernel
def joint_densities(
    dtype: Any, data: Floats, sets: Ints, terms: Floats, logs: Floats, work: Floats
) -> None:
    for model in range(len(sets)):
        kernels.joint_densities(dtype, data[sets[model]], terms[model], logs[model], work)


@lean_kernel
def moments(
    dtype: Any, data: Floats, sets: Ints, weights: Floats, means: Floats, sums: Floats, work: Floats
) -> None:
    for model in range(len(sets)):
        kernels.moments(dtype, data[sets[model]], weights[model], means[model], sums[model], work)
