"""Sphinx's settings for the manual, which `make manual` builds."""

from pygments.lexers.special import TextLexer
from sphinx.highlighting import lexers

project = html_title = "cct-sweep"
extensions = ["myst_parser", "sphinx.ext.autodoc"]
html_theme = "furo"
html_show_copyright = False
html_static_path = html_css_files = ["manual.css"]
# A link to a heading then works both here and where the Markdown is read as it is.
myst_heading_anchors = 3
# These would turn --set into a dash and a word.
smartquotes = False
# Docstrings put code in single backticks.
default_role = "literal"
autodoc_member_order = "bysource"
autodoc_typehints = "none"

# Pygments has no lexer for CSV.
lexers["csv"] = TextLexer()
