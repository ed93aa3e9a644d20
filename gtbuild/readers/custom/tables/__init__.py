"""Tables of labels: CSV files, plain text and workbooks."""
