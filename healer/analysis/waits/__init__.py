"""Why idle jobs wait: the gates that `idle-with-matches` and `explain` share."""
