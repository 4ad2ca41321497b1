"""The fitted model and each analysis of it. Nothing here formats text."""
