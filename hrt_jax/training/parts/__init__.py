"""Part regions, pooled from the patch grid at annotated or detected places."""
