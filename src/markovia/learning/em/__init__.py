"""EM from one initial model: `driver` has the loop, and `m_step` the M step."""
