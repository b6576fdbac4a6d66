"""Tool channels and document retrieval."""
