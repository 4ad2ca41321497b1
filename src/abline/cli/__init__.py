"""The `abline` command."""
