"""What several detectors read from ads and logs."""
