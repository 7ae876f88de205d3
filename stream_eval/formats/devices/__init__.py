"""One reader for each maker or standard. `formats/registry.py` lists them."""
