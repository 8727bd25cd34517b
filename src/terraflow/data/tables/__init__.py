"""Tables of samples, as spreadsheets and programs save them."""
