"""A table of a 3forge AMI Center as a source."""
