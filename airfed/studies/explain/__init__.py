"""``airfed explain``: why a run's error is as high as it is."""
