"""Limits on input size, each well above the largest public crowd data set."""

MAX_PIXELS = 250_000_000
MAX_JPEG_SIDE = 65_500
MAX_HEADS = 1_000_000
MAX_LABEL_FILE_BYTES = 512 * 2**20
MAX_VIEWS = 500
MAX_TABLE_COLUMNS = 200  # Cells further right are not read.
