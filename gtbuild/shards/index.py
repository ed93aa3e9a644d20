"""`gtbuild.json`: which shards make up a set, and how it was built."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from gtbuild.errors import GtbuildError, blaming
from gtbuild.files import INDEX_NAME
from gtbuild.shards.schema import (
    FORMAT_VERSION,
    Json,
    check_version,
    has_right_checksum,
    split_from_stored,
    split_to_stored,
    with_checksum,
)


@dataclass(frozen=True)
class ListedShard:
    file: str
    split: str | None  # None for the shard that holds what a scene's frames share.
    scene: str
    entries: int


@dataclass(frozen=True)
class Index:
    """`docs/shard-format.md` describes the fields."""

    kind: str
    settings: Json
    algorithm: str
    options: Json
    own_data: Json
    excluded: list[str]
    skipped: dict[str, list[str]]
    shards: list[ListedShard]

    @property
    def sample_shards(self) -> list[ListedShard]:
        return [shard for shard in self.shards if shard.split is not None]

    @property
    def scene_files(self) -> dict[str, str]:
        """The file of each scene's shard, by the scene's name."""
        return {shard.scene: shard.file for shard in self.shards if shard.split is None}

    def to_bytes(self) -> bytes:
        document = {"format_version": FORMAT_VERSION, **asdict(self)}
        for shard in document["shards"]:
            shard["split"] = split_to_stored(shard["split"])
        return json.dumps(with_checksum(document), indent=1).encode()

    @classmethod
    def from_bytes(cls, content: bytes) -> Index:
        document = json.loads(content)
        check_version(document["format_version"])
        if not has_right_checksum(document):
            raise GtbuildError("is damaged or was edited; delete it and run the command that made it again")
        del document["format_version"], document["checksum"]
        document["shards"] = [
            ListedShard(shard["file"], split_from_stored(shard["split"]), shard["scene"], shard["entries"])
            for shard in document["shards"]
        ]
        return cls(**document)


def read_index(folder: Path) -> Index:
    path = folder / INDEX_NAME
    if not path.is_file():
        nearby = " or ".join(map(str, find_shard_folders(folder)))
        remedy = f"choose {nearby}" if nearby else "name the --out folder of a gtbuild command"
        raise GtbuildError(f"{folder}: is not a folder of shards, since it has no {INDEX_NAME}; {remedy}")
    with blaming(path, "an index of shards"):
        return Index.from_bytes(path.read_bytes())


def find_shard_folders(parent: Path) -> list[Path]:
    return sorted(index.parent for index in parent.glob(f"*/{INDEX_NAME}"))
