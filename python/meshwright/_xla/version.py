"""The releases of JAX that this works with. It uses parts of JAX that may change in any other."""

SUPPORTED = ("0.10",)


def refusal() -> str | None:
    import jax

    if ".".join(jax.__version__.split(".")[:2]) in SUPPORTED:
        return None
    names = " and ".join(f"{each}.x" for each in SUPPORTED)
    return f"the target xla works with JAX {names}, and this is JAX {jax.__version__}"
