"""report.html: the scores, the errors and the labels to look at again, in one file that opens in any browser."""
