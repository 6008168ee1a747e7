"""A rendered signer that performs the starter model's signs: a video source without a camera or a file."""
