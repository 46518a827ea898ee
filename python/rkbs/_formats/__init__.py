"""Files and other frameworks. These modules take plain arrays and records."""
