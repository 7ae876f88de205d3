"""Tables of text, as people and programs really save them.

A table is judged by its first rows, the sample: `layout` finds the separator and the header, `columns` the
signal of each name, and `timing` the time of each row. The outcome is a `RowTiming`, and a `Pick` of columns
for each stream. `streams.table_reading` then applies both to the whole file, block by block.
"""
