"""The running kernel and the programs beside it."""
