"""Train a network of your own on shards, and save its test counts for `cli evaluate`.

Usage: python examples/train_own_network.py SHARDS EPOCHS COUNTS.csv
"""

import csv
import sys

import timm
import torch
from torch import nn
from torch.utils.data import DataLoader

from gtbuild_models.data import CropDataset, collate


def count_photos(network, photos):
    """Yield the name, the predicted count and the labelled count of each whole photo."""
    for photo in photos:
        with torch.no_grad():
            yield photo["name"], network(photo["image"][None]).sum().item(), photo["labelled_count"]


def train(shards, epochs, counts_file, pretrained=True):
    resnet = timm.create_model("resnet18.a1_in1k", pretrained=pretrained)
    backbone = list(resnet.children())[:6]  # Up to its second stage, which has a stride of 8.
    head = [nn.Conv2d(128, 64, 3, padding=2, dilation=2), nn.ReLU(), nn.Conv2d(64, 1, 1), nn.Softplus()]
    network = nn.Sequential(*backbone, *head).eval()  # Batch norm keeps its pretrained statistics.
    optimizer = torch.optim.Adam(network.parameters(), lr=3e-4)
    crops = CropDataset(shards, "train", crop_px=128, stride=8)
    val_photos = CropDataset(shards, "val", crop_px=None)

    for epoch in range(epochs):
        for batch in DataLoader(crops, batch_size=8, shuffle=True, collate_fn=collate):
            predicted = network(batch["image"])  # (8, 1, 16, 16) heads per cell
            loss = nn.functional.poisson_nll_loss(predicted, batch["density"], log_input=False)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        errors = [abs(count - labelled) for _, count, labelled in count_photos(network, val_photos)]
        print(f"epoch {epoch + 1}: validation MAE {sum(errors) / len(errors):.1f}")

    rows = [row[:2] for row in count_photos(network, CropDataset(shards, "test", crop_px=None))]
    with open(counts_file, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("name", "count"), *rows])


if __name__ == "__main__":
    train(sys.argv[1], int(sys.argv[2]), sys.argv[3])
