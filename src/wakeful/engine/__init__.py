"""From a due slot to a settled run: dispatcher, claim, preflight, runner, settlement."""
