"""The Hybrid Routing Transformer, and DAZLE, which is HRT without routing."""
