"""Many algorithms on many datasets."""
