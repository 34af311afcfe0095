"""The standalone figures, drawn with matplotlib."""
