"""What any training run needs: recipes, the optimizer, devices, processes, checkpoints and logs."""
