from tests.graph.overheads import short_collections, short_interpretation  # noqa: F401
