"""Files whose cells are text: finds the table in them, and works out what each column holds."""
