"""From a zip, a folder or a file to a `Dataset`, and the procedures and version rules that datasets follow.

`open.open_dataset` has each file read (`contents`), sorts the files into devices (`devices`), decides which
is under test and which are references (`sides`, `steps`), and joins each device's files (`feeds`).
"""
