"""A local cluster that can be broken, and the instruments that record what happens in it."""
