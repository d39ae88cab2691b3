"""The report: one HTML page, with its figures and tables as files."""
