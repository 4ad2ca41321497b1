"""Turns a batch into numeric columns and factor codes, with levels and constants that are learned once."""
