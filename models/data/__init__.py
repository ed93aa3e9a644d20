"""From shards to training data: splits, leak checks, random crops and loader processes."""
