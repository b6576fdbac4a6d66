"""A `.cu` kernel and its TOML as a Problem, and other versions of it as Programs. Imports no torch."""

from burnish.problems.cuda.files import as_program, read_kernel
from burnish.problems.cuda.sources import kernel_in, program_from_text, shipped_files

__all__ = ["as_program", "kernel_in", "program_from_text", "read_kernel", "shipped_files"]
