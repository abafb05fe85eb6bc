"""Reports, as text, JSON, HTML, metrics and notices."""
