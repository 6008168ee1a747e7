"""From a stream of landmarks to events: visits, segmentation, window scoring and sign spotting."""
