"""Packs an installed Drover as a tarball and as an OCI image."""
