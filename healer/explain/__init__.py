"""Why a job waits, or a slot is unused: the detectors' reasoning, told for one of them."""
