"""Formula text to syntax tree to terms, with R's names. Nothing here sees data or runs text as Python."""
