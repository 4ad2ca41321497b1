"""Rank, coefficients and covariance from moments; and the other losses. No data frames."""
