"""What a trained run says about labelled data."""
