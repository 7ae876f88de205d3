"""Release names, layout, manifests and procedures."""
