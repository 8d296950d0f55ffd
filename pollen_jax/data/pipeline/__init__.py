"""From a labelled set to augmented, padded batches."""
