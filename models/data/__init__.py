"""From shards to training data. docs/own-training-code.md describes the names below."""

from gtbuild_models.data.crop_dataset import CropDataset
from gtbuild_models.data.multi_view_dataset import MultiViewDataset
from gtbuild_models.data.torch_samples import collate

__all__ = ["CropDataset", "MultiViewDataset", "collate"]
