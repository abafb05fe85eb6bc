"""A support archive fit for a mailing list: allow-listed, with stand-ins for names."""
