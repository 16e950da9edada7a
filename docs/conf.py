"""Sphinx's settings for the documentation site. testing.md has the command that builds it."""

import sqltree

project = "sqltree"
release = sqltree.__version__
html_theme = "furo"
html_show_copyright = False

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
myst_heading_anchors = 4  # so that a link to a heading is spelt as on GitHub

default_role = "literal"  # docstrings put code between single backticks
autodoc_default_options = {"members": True, "inherited-members": "BaseException"}
autodoc_typehints = "none"  # `Args` says in words what each argument takes
napoleon_use_param = False
