"""The sizes past which abline refuses. docs/limits.md states them for users."""

FORMULA_CHARACTERS = 200_000
FORMULA_NESTING = 50
TERMS = 10_000
COEFFICIENTS = 10_000
POLYNOMIAL_DEGREE = 30
# Sums kept between batches: for groups, or for the cross-tabulation of factors. Each takes 16 bytes.
STORED_SUMS = 125_000_000
# Rows times columns, where a result or a method needs a whole matrix at once. Each takes 8 bytes.
MATRIX_CELLS = 250_000_000
BINS = 1_000_000
# The squares of larger or smaller values, carried to 32 digits, leave the range of a double.
LARGEST_VALUE = 1e130
SMALLEST_VALUE = 1e-130
