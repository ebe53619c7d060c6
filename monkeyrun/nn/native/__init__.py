"""The compiled CPU kernels."""


def instruction_set() -> str | None:
    return None
