"""Weighted cross-products, added up with enough precision that nothing is lost. No names, no data frames."""
