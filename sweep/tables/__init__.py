"""The published tables: their schemas, their statistics and their files."""
