"""Self-contained HTML pages: `page` frames Sections, which are made of `blocks` and `charts`."""
