"""`sweep export`: one design, as all that a delivery system needs to give it."""
