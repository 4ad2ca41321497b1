"""Pictures, drawn without pyplot so that they need no display and touch no global state."""
