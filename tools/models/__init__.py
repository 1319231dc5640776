"""Writers of GGUF models for the quick start and the tests."""
