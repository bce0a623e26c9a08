"""JAX functions, through StableHLO."""
