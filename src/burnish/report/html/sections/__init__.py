"""The sections of a Run's report, one a file. `run_page.SECTIONS` lists them."""
