"""From a zip, a folder or a file to a `Dataset`, and the procedures and version rules that datasets follow.

`open.open_dataset` has each file read (`contents`), sorts the files into devices and decides which is
under test (`devices`), files the steps by their clock (`steps`), and joins each device's files (`feeds`).
"""
