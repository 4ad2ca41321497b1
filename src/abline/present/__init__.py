"""Text, tables, pictures and pages. Nothing here computes a statistic."""
