"""The stated limits. docs/confinement.md has them in one table."""

PROGRAM_BYTES = 4 * 2**20
"""Of a Program's source, as UTF-8."""
REPLY_BYTES = 4 * 2**20
"""Of one reply of a model, as UTF-8."""
MESSAGE_BYTES = 64 * 2**20
"""Of one message between the driver and a worker."""
OUTPUT_BYTES = 256 * 2**20
"""What a worker and its children may print."""
FOLDER_BYTES = 8 * 2**30
"""What a Program may keep in its folder."""
FOLDER_FILES = 20_000
PROCESSES = 256
"""How many processes a Program may have at once."""
HOST_MEMORY_SHARE = 0.75
"""Of the machine's memory, for a worker and its children together."""
HOST_MEMORY_FAIR_SHARE = 0.5
"""When the machine runs out of memory, a Program is to blame only if it holds more than this."""
