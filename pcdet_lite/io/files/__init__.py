"""Reading and writing files of any format: text, JSON, binary data, size limits and atomic writes."""
