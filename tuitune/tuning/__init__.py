"""Plans, applies, reverts and exports layouts."""
