"""One renderer per report format."""
