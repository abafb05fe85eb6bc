"""One shared account of who was working when, and whose fault a failure is. Pure: no I/O."""
