"""What the runtime would say about a chip."""

# From the Ascend compiler's own table of targets. Each AI core has two vector cores.
_AI_CORES = {
    **dict.fromkeys(("Ascend910B1", "Ascend910B2", "Ascend910B2C"), 24),
    **dict.fromkeys(("Ascend910_9381", "Ascend910_9382", "Ascend910_9391", "Ascend910_9392"), 24),
}


def ai_cores(chip: str) -> int:
    return _AI_CORES.get(chip, 20)
