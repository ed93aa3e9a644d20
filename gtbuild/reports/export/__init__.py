"""Shards in the layouts that other code bases read. `docs/exports.md` describes them."""
