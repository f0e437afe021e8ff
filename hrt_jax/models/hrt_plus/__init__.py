"""HRT+: the closed form, plus trained attention for each attribute."""
