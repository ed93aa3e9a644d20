"""One reader for each labelling tool. Each recognises its files by their structure."""
