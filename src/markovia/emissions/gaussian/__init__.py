"""The Gaussian `family`: its density and `moments` (by `kernels`), `m_step` and `prior`."""
